"""Dependency trees, written as WORD[/N]/RELATION/HEAD. Heads count from 1, and N marks a noun."""

from phicap.chunking.dependencies import Word


def parse(tree):
    words = []
    for index, item in enumerate(tree.split()):
        text, *noun, relation, head = item.split("/")
        words.append(Word(text, "NOUN" if noun else "X", _head(head, index), relation))
    return words


def read_conllu(path):
    for block in path.read_text(encoding="utf-8").strip().split("\n\n"):
        lines = block.splitlines()
        (text,) = (line.removeprefix("# text = ") for line in lines if line.startswith("# text"))
        rows = [line.split("\t") for line in lines if line.split("\t")[0].isdigit()]
        yield text, [Word(r[1], r[3], _head(r[6], i), r[7]) for i, r in enumerate(rows)]


def _head(number, index):
    return int(number) - 1 if int(number) else index


def restore(pair):
    """Puts the phrases back into the abbreviated sentence, each in place of its last word."""
    words = pair.sentence.split(" ") if pair.sentence else []
    for phrase, (start, _) in zip(pair.phrases, pair.spans, strict=True):
        assert words[start] == phrase.split(" ")[-1]
        words[start : start + 1] = phrase.split(" ")
    return words


# Sections III, V-B and V-C. Where the paper shows a parser's mistake, the tree has that mistake.
PAPER_EXAMPLES = [
    (
        "The/det/2 man/N/nsubj/10 in/case/6 the/det/6 gray/amod/6 shirt/N/nmod/2 and/cc/8 "
        "sandals/N/conj/6 is/aux/10 pulling/root/0 the/det/13 large/amod/13 tricycle/N/obj/10",
        ["the man", "the gray shirt", "the large tricycle"],
        "man in shirt and sandals is pulling tricycle",
    ),
    (
        "A/det/2 man/N/root/0 in/case/7 a/det/7 blue/amod/7 shirt/N/compound/7 standing/N/nmod/2 "
        "in/case/10 a/det/10 garden/N/nmod/7 ./punct/2",
        ["a man", "a blue shirt standing", "a garden"],
        "man in standing in garden",
    ),
    (
        "A/det/2 group/N/root/0 of/case/6 young/amod/6 people/N/compound/6 preparing/N/nmod/2 "
        "to/mark/8 go/acl/2 skiing/xcomp/8",
        ["a group of young people preparing"],
        "preparing to go skiing",
    ),
    (
        "Two/nummod/2 men/N/nsubj/3 look/root/0 toward/case/6 the/det/6 camera/N/obl/3 ,/punct/3 "
        "while/mark/10 the/det/10 one/N/advcl/3 in/case/13 front/amod/13 points/N/nmod/10 "
        "his/nmod:poss/16 index/N/compound/16 finger/N/dep/10",
        ["two men", "the camera", "the one", "front points", "his index finger"],
        "men look toward camera while one in points finger",
    ),
    (
        "Two/nummod/2 men/N/root/0 and/cc/5 a/det/5 woman/N/conj/2 on/case/7 chairs/N/nmod/2 "
        "outside/case/10 near/amod/10 water/N/nmod/7",
        ["two men", "a woman", "near water"],
        "men and woman on chairs outside water",
    ),
    (
        "Two/nummod/2 snow/N/nsubj/3 covered/root/0 benches/N/nsubj/5 sit/ccomp/3 in/case/10 "
        "a/det/10 snow/N/compound/10 covered/amod/10 field/N/obl/5",
        ["two snow", "a snow covered field"],
        "snow covered benches sit in field",
    ),
    (
        "A/det/3 red/amod/3 truck/N/nsubj/4 speeds/root/0 down/case/9 a/det/9 tree/N/compound/8 "
        "lined/amod/9 street/N/obl/4",
        ["a red truck", "a tree lined street"],
        "truck speeds down street",
    ),
    (
        "A/det/2 bird/N/nsubj/3 washes/root/0 itself/N/obj/3 in/case/7 a/det/7 body/N/obl/3 "
        "of/case/9 water/N/nmod/7",
        ["a bird", "a body of water"],
        "bird washes itself in water",
    ),
    (
        "A/det/3 lunch/N/compound/3 box/N/nsubj/5 is/cop/5 full/root/0 of/case/8 a/det/8 "
        "variety/N/nmod/5 of/case/10 foods/N/nmod/8",
        ["a lunch box", "full of a variety of foods"],
        "box is foods",
    ),
    (
        "A/det/2 group/N/nsubj/7 of/case/4 men/N/nmod/2 and/cc/6 women/N/conj/4 walk/root/0 "
        "down/case/10 the/det/10 center/N/obl/7 of/case/14 a/det/14 tree-lined/amod/14 "
        "street/N/nmod/10",
        ["a group of men and women", "the center of a tree lined street"],
        "women walk down street",
    ),
]
