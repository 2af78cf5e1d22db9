"""Patterns for the words whose full stop the Penn Treebank tokenizer keeps."""


def any_case(words: str) -> str:
    """Returns a pattern for any of the space-separated `words`, in any letter case."""
    return f"(?i:{'|'.join(sorted(words.split(), key=len, reverse=True))})"


def capitalised(words: str) -> str:
    """Returns a pattern for any of the `words`, of which only the first letter's case counts."""
    return "|".join(f"{word[0]}(?i:{word[1:]})" for word in words.split())


# Abbreviations that may end a sentence, those that may not, and those that need a number next.
FINAL = "|".join(
    [
        any_case(
            "jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs fri ala "
            "ariz calif colo conn ct dak fla ga ind kan kans ky md mich minn mo mont neb nev okla "
            "penn tenn va vt wis wisc wyo inc co cos corp ltd plc rt bancorp bhd assn univ intl "
            r"sys tel est ext sq jr sr bros ed\.d ph\.d blvd rd esq etc al seq bldg"
        ),
        capitalised("Az Ark Del Ill La Mass Miss Ore Pa Tex Wash"),
        "(?i:pp?t)[ye](?i:s?)",
    ]
)
MEDIAL = "(?i:m)[ft](?i:g)|" + any_case(
    "mr mrs ms dr drs prof profs sen sens rep reps atty attys lt col gen messrs gov govs adm rev "
    "maj sgt cpl pvt capt st ste ave pres lieut hon brig cmdr comdr pfc spc supt supts det mt ft "
    "adj adv asst assoc ens insp mlle mme msgr sfc vs alex wm jos cie cf treas invt elec natl "
    "dept ph"
)
BEFORE_NUMBER = any_case("ca fig figs prop no nos art pp op")
DOTTED = r"[A-Za-z](?:\.[A-Za-z])+"
ABBREVIATION = rf"{FINAL}|{MEDIAL}|{DOTTED}|{BEFORE_NUMBER}(?=\. ?\d)"
