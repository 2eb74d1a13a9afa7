"""Without their libraries, these adapters list their names and say what is missing."""

import sys

import pytest

import envwire
from envwire import InvalidRequest
from envwire_adapters.checkout import Checkout
from tests.support import cli

SHOP = Checkout("someone/shop", "a_shop/engine.py", needs="a till", source="src")


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def make(name, file="engine.py", code=""):
        package = tmp_path / name / "src/a_shop"
        package.mkdir(parents=True)
        (package / "__init__.py").touch()
        (package / file).write_text(code)
        return tmp_path / name

    yield make
    for module in ("a_shop", "a_shop.engine"):
        sys.modules.pop(module, None)


def load(path):
    with SHOP.loading(path):
        return __import__("a_shop.engine").engine


@pytest.mark.parametrize("id", ["lmrl/wordle", "agentgym/textcraft", "tau2/retail", "webshop/text"])
def test_names_are_listed(id):
    assert id in cli("list", id.partition("/")[0]).stdout.split()


@pytest.mark.parametrize(
    ("id", "options", "message"),
    [
        ("lmrl/maze", {}, "not installed. Clone https://github.com/abdulhaim/LMRL-Gym"),
        ("lmrl/wordle", {"path": "tests"}, "tests has no LLM_RL/environment.py"),
        ("lmrl/maz", {}, "Did you mean 'maze'"),
        ("lmrl/maze", {"maze": "u_maze"}, "Did you mean 'umaze'"),
        ("lmrl/twenty_questions", {}, "'base_url' is required"),
        ("agentgym/babyai", {}, "start the babyai server .* `url`"),
        ("agentgym/babyai", {"url": "localhost:1"}, "must start with http"),
        ("agentgym/sqlgym", {}, "unknown AgentGym server"),
        ("tau2/retail", {}, "give `base_url` and `model`"),
        ("tau2/retail", {"model": "gpt-4.1"}, "give `base_url` and `model`"),
        ("tau2/mock", {"solo": True}, "Clone https://github.com/sierra-research/tau2-bench"),
        ("webshop/text", {}, "Clone https://github.com/princeton-nlp/WebShop"),
        ("webshop/text", {"num_products": 5}, "must be 100, 1000 or 100000"),
        ("webshop/text", {"split": "tests"}, "Did you mean 'test'"),
    ],
)
def test_the_message_names_the_fix(id, options, message):
    with pytest.raises(InvalidRequest, match=message):
        envwire.make(id, runtime="inline", **options)


def test_a_checkout_is_imported_and_then_needs_no_path(checkout):
    assert load(checkout("mine", code="price = 3")).price == 3
    assert load(None).price == 3


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import no_such_till", "No module named 'no_such_till'.* It needs a till"),
        ("raise OSError('no Java')", "OSError: no Java.* It needs a till"),
        ("open('no/prices.json')", "lacks a file: .*no/prices.json"),
    ],
)
def test_what_a_checkout_lacks_is_named(checkout, code, message):
    with pytest.raises(InvalidRequest, match=message):
        load(checkout("mine", code=code))


def test_a_strangers_package_is_not_imported(checkout):
    sys.path.insert(0, str(checkout("theirs", file="magnets.py") / "src"))
    with pytest.raises(InvalidRequest, match="another project's"):
        load(checkout("mine"))
    assert "a_shop" not in sys.modules


def test_a_second_checkout_is_not_mistaken_for_the_first(checkout):
    load(checkout("first"))
    with pytest.raises(InvalidRequest, match="a pool of its own"):
        load(checkout("second"))
