from envwire.plugins import check_options, load_attribute, load_module, packages_that_need, telling

__all__ = ["check_options", "load_attribute", "load_module", "packages_that_need", "telling"]
