"""The lowest NP constituents of a parse, with which section V-B compares the paper's phrases."""

from collections.abc import Iterator

from nltk import Tree


def unit_lengths(brackets: str) -> list[int]:
    """Returns, from left to right, the length of each lowest NP, and 1 for each other word.

    `brackets` is a tree as the Penn Treebank writes it.
    """
    return list(_unit_lengths(Tree.fromstring(brackets)))


def _unit_lengths(tree: Tree) -> Iterator[int]:
    if _is_word(tree) or (_is_phrase(tree) and not any(map(_holds_phrase, tree))):
        # Leaves are not counted, since a word with a space in it, such as "1 1/2", has two.
        yield len(list(tree.subtrees(_is_word)))
    else:
        for child in tree:
            yield from _unit_lengths(child)


def _is_word(tree: Tree) -> bool:
    return not any(isinstance(child, Tree) for child in tree)


def _is_phrase(tree: Tree) -> bool:
    # A possessor is an NP in the treebank, but "a dog 's" is only part of a phrase.
    return tree.label() == "NP" and not _is_word(tree) and tree[-1].label() != "POS"


def _holds_phrase(tree: Tree) -> bool:
    return any(tree.subtrees(_is_phrase))
