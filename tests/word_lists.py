"""A few words in NLTK's layout, in place of its download."""

import json

WORDS = "cat dog sun hat pen cup apple house table chair plant stone water bread garden window picture morning".split()  # noqa: SIM905


def write_nltk_data(folder):
    """The tagger takes every word for a noun."""
    tagger = "averaged_perceptron_tagger_eng"
    files = {f"corpora/words/{name}": "\n".join(WORDS) for name in ("en", "en-basic")}
    for part, value in {"weights": {}, "tagdict": {}, "classes": ["NN"]}.items():
        files[f"taggers/{tagger}/{tagger}.{part}.json"] = json.dumps(value)
    for name, text in files.items():
        (folder / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o600)


def use_nltk_data(folder, monkeypatch):
    """In this process and its workers. Here a download fails the test."""
    import nltk

    def download(*_, **__):
        raise AssertionError("something tried to download NLTK's data")

    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("NLTK_DATA", str(folder))
    nltk.data.path[:] = [str(folder)]
    monkeypatch.setattr(nltk, "download", download)
