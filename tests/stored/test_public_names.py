from tests.stored.public_names import PINNED, listing


def test_the_public_names_are_the_pinned_ones():
    pinned, current = set(PINNED.read_text().splitlines()), set(listing())
    assert not pinned - current, "these are gone or changed, which breaks programs and needs an upgrade step"
    assert not current - pinned, "these are new; pin them with `python -m tests.stored.public_names`"
