"""English words by what they mean in a caption, for finding its claims and their rivals."""

Groups = tuple[tuple[str, ...], ...]
"""Within a group, a photo that fits one word seldom fits another."""


def _groups(text: str) -> Groups:
    return tuple(tuple(map(str.strip, line.split(","))) for line in text.strip().splitlines())


ATTRIBUTES = _groups("""
    red, orange, yellow, green, blue, purple, pink, brown, black, white, gray, silver, gold
    wooden, metal, plastic, glass, stone, brick, leather, paper, concrete
    large, small
    big, little
    huge, tiny
    tall, short
    long, short
    young, old, elderly
    modern, vintage
    male, female
    open, closed
    empty, full, crowded
    clean, dirty, messy
    wet, dry
    dark, bright
    happy, sad, angry
    round, square
    striped, plaid, spotted, plain
    snowy, grassy, sandy, rocky
    sliced, whole
    indoor, outdoor
""")
ATTRIBUTE_WORDS = frozenset(word for group in ATTRIBUTES for word in group)
SPELLINGS = {"grey": "gray", "golden": "gold", "wood": "wooden", "towards": "toward"}
SCENES = _groups("""
    day, night, sunset
    sunny, cloudy, rainy, foggy, snowy
    summer, winter, autumn
    indoors, outdoors
    kitchen, bathroom, bedroom, living room, office, restaurant, store, street, beach, park, field
    street, beach, field, forest, mountain, desert, ocean, lake, river, airport, zoo, farm, stadium
    baseball, tennis, soccer, football, basketball, volleyball, frisbee, golf, hockey
""")
PLACES = frozenset(SCENES[4] + SCENES[5])
SPORTS = frozenset(SCENES[6])
RELATIONS = _groups("""
    on, in, under, behind, in front of, next to, above
    down, up
    into, out of
    toward, away from
    inside, outside
    across, along, through, around, past, against, off, between
""")
PREPOSITIONS = {word: word for group in RELATIONS for word in group} | {
    "on top of": "on",
    "atop": "on",
    "onto": "on",
    "upon": "on",
    "inside of": "inside",
    "within": "inside",
    "outside of": "outside",
    "below": "under",
    "beneath": "under",
    "underneath": "under",
    "over": "above",
    "in back of": "behind",
    "beside": "next to",
    "by": "next to",
    "near": "next to",
    "nearby": "next to",
    "close to": "next to",
    "alongside": "next to",
    "at": "at",
    "from": "away from",
    "off of": "off",
    "towards": "toward",
}
"""Each preposition of place, and the relation that it stands for."""
NUMBERS = tuple("one two three four five six seven eight nine ten".split())
LARGE_NUMBERS = frozenset(
    "eleven twelve thirteen fourteen fifteen sixteen twenty thirty fifty dozen hundred".split()
)
SEVERAL = "several"
"""This count stands for any number above one."""
ONLY_ONE = frozenset("one single lone solitary 1".split())
PRONOUNS = {"someone": "person", "somebody": "person", "he": "person", "she": "person"}
PEOPLE = frozenset(
    """
    adult baby batter boy catcher chef child couple crowd family female gentleman girl guy kid lady
    male man officer passenger pedestrian person player rider skateboarder skier snowboarder student
    surfer teenager toddler woman worker
    """.split()
)
ANIMATE = PEOPLE | frozenset(
    "animal bear bird cat cow dog elephant giraffe horse kitten puppy sheep zebra".split()
)
DESCENT = frozenset(
    """
    african american arab asian black brown caucasian chinese hispanic indian japanese latino
    mexican white
    """.split()
)
EMPTY_WORDS = frozenset(
    """
    also appear appeared appearing appears be can capture captured captures capturing contain
    containing contains could depict depicted depicting depicts displayed displays do does doing
    exactly feature featured features featuring get gets getting having here include included
    includes including just like located made make makes making may might not only pictured placed
    positioned really see seem seeming seems seen set show showcase showcases showcasing showing
    shown shows situated such t than then together too very visible well what when where will would
    """.split()
)
"""These verbs and adverbs claim nothing about a photo by themselves."""
UNSEEN_NOUNS = frozenset(
    """
    addition angle area arrangement array assortment atmosphere attention back backdrop background
    base bit bottom bunch center centre close closeup collection color colour corner detail
    direction display distance edge element end focus foreground frame group half image item kind
    left location lot middle midst moment number object pair part photo photograph picture piece
    place point portion position presence rest right scene section set setting shot side size sort
    space spot stuff style surface surroundings thing time top total type variety view way
    """.split()
)
"""No photo can bear out a phrase that ends in one of these."""
