"""The tokens that pycocoevalcap scores, without Java.

pycocoevalcap runs Stanford's Penn Treebank tokenizer (CoreNLP 3.4.1), lowers the case and drops
punctuation. That tokenizer is a lexer: at each place the rule with the longest match wins, and
the earlier rule wins a tie. What a rule must be followed by counts towards its length. The
tests hold these rules to the Java program's output.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from phicap.text.abbreviations import BEFORE_NUMBER, DOTTED, FINAL, MEDIAL, any_case, capitalised

# pycocoevalcap lists brackets too, but in upper case, after lowering the text. So they stay.
DROPPED = {"''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";", ""}

ASTRAL = "\U00010000-\U0010ffff"  # Java sees surrogates here, and deletes them.
NUMERALS = "²³¹¼-¾⁰-₉⅐-ↂ①-⓿❶-➓"  # Word characters to Python, but not to Java.
ALNUM = rf"[^\W_{NUMERALS}{ASTRAL}]"
ALPHA = rf"[^\W\d_{NUMERALS}{ASTRAL}]"
# The marks that Java keeps in a word: accents, and the vowels of Hebrew, Arabic, Indic scripts,
# Thai and Lao.
MARKS = (
    r"\u0300-\u036f\u0483-\u0487\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0615-\u061a"
    r"\u064b-\u065e\u0670\u06d6-\u06dc\u06df-\u06e4\u06e7\u06e8\u06ea-\u06ed\u0711\u0730-\u074a"
    r"\u07a6-\u07b0\u07eb-\u07f3\u0900-\u0903\u093c\u093e-\u094e\u0951-\u0955\u0962\u0963"
    r"\u0981-\u0983\u09bc\u09be-\u09c4\u09c7\u09c8\u09cb-\u09cd\u09d7\u09e2\u09e3\u0a01-\u0a03"
    r"\u0a3c\u0a3e-\u0a42\u0a47\u0a48\u0a4b-\u0a4d\u0a81-\u0a83\u0abc\u0abe-\u0ac5\u0ac7-\u0ac9"
    r"\u0acb-\u0acd\u0b82\u0bbe-\u0bc2\u0bc6-\u0bc8\u0bca-\u0bcd\u0c01-\u0c03\u0c3e-\u0c44"
    r"\u0c46-\u0c48\u0c4a-\u0c4d\u0c55\u0c56\u0d3e-\u0d44\u0d46-\u0d48\u0e31\u0e34-\u0e3a"
    r"\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ecd"
)
# Modifiers, and Armenian and Arabic signs, which Java takes for letters too.
SIGNS = (
    r"\u02c2-\u02c5\u02d2-\u02df\u02e5-\u02eb\u02ed\u02ef-\u02ff\u0375\u0384\u0385\u03f6"
    r"\u055a-\u055f\u06de\u06e9\u06fd\u06fe"
)
# Other scripts' punctuation, such as the danda, each mark of which is a token.
STOPS = (
    r"\u037e\u0387\u0589\u05be\u05c0\u05c3\u05c6\u05f3\u05f4\u0606-\u060c\u061b\u061e\u061f\u066a"
    r"\u066d\u06d4\u0700-\u070d\u07f6-\u07f8\u0964\u0965\u0e4f\u1fbd\u207a-\u207e\u208a-\u208e"
)
LETTER = rf"(?:{ALPHA}|[\u00ad{MARKS}{SIGNS}])"
WORD = rf"{LETTER}(?:{LETTER}|\d)*(?:[.!?]{LETTER}(?:{LETTER}|\d)*)*"
APOSTROPHE = "(?:['’\x92]|&apos;)"
APOSTROPHE_LIKE = "(?:['’\x92`‘‛\x91]|&apos;)"
CLITIC = rf"{APOSTROPHE}(?i:[msd]|re|ve|ll)"
NEGATION = rf"[nN]{APOSTROPHE_LIKE}[tT]"
PIECE = rf"(?:[dDoOlL]{APOSTROPHE_LIKE}{ALNUM})?{ALNUM}+"
JOINED = rf"{PIECE}(?:[-_\u058a\u2010\u2011]{PIECE})*"
HYPHENATED = rf"[A-Za-z0-9][A-Za-z0-9.,\u00ad]*(?:-(?:{DOTTED}\.|[A-Za-z0-9\u00ad]+))+"
SLASHED_PIECE = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
AMPERSANDED = r"[A-Z]+(?:(?:&amp;|[+&])[A-Z]+)+"
TAG = (
    r"""<(?:[!?][A-Za-z-][^>\n]*|/[A-Za-z][\w:.-]* *|[A-Za-z][\w:.-]*"""
    r"""(?: +[A-Za-z][\w:.-]*(?: *= *(?:'[^']*'|"[^"]*"))?)* */? *)>"""
)
URL_PATH = r"""[^\s"<>|()]+[^\s"<>|.!?(){},-]"""


SENTENCE_START = capitalised(
    "About According Additionally After An A As At But Earlier He Her Here However If In It Last "
    r"Many More Mr\. Ms\. Now Once One Other Our She Since So Some Such That The Their Then There "
    "These They This We When While What Yet You"
)
FILE_TYPES = any_case(
    "bat bmp c class cgi cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php "
    "pl png ppt ps py sql tar txt wav x xml zip"
)

BRACKETS = {"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"}
SYMBOLS = {
    **BRACKETS,
    **{"¢": "cents", "£": "#", "€": "$", "¤": "$", "₠": "$", "\x80": "$"},
    **{"¼": "1/4", "½": "1/2", "¾": "3/4", "⅓": "1/3", "⅔": "2/3"},
    **{"&amp;": "&", "&lt;": "<", "&gt;": ">"},
}
QUOTES = str.maketrans(
    {"’": "'", "\x92": "'", "›": "'", "‘": "`", "‛": "`", "\x91": "`", "‹": "`"}
    | {"”": "''", "\x94": "''", "»": "''", "“": "``", "\x93": "``", "«": "``"}
)


def _plain(token: str) -> str:
    """Returns the token without its soft hyphens."""
    return token.replace("\u00ad", "")


def _straight_quotes(token: str) -> str:
    return token.replace("&apos;", "'").translate(QUOTES)


def _spelled_out(token: str) -> str:
    return SYMBOLS.get(token.lower(), token)


def _round_brackets(token: str) -> str:
    return token.replace("(", BRACKETS["("]).replace(")", BRACKETS[")"])


def _dropped(token: str) -> str:
    return ""


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    rewrite: Callable[[str], str]


def _rule(token: str, then: str = "", rewrite: Callable[[str], str] = _plain) -> Rule:
    """Returns a rule that takes the pattern `token` where the pattern `then` follows it."""
    return Rule(re.compile(f"({token})(?:{then})"), rewrite)


SPLIT_WORDS = {"can": "not", "gon": "na", "wan": "na", "got": "ta", "lem": "me", "gim": "me"}
RULES = [
    _rule(r"(?i:c\+\+|[cf]#)"),
    *(_rule(any_case(start), any_case(end)) for start, end in SPLIT_WORDS.items()),
    _rule(r"'[tT]", any_case("was is")),
    _rule(TAG),
    _rule("&(?:MD|mdash|ndash);|[–—―\x96\x97]", rewrite=_dropped),
    _rule("(?i:&(?:amp|lt|gt);)", rewrite=_spelled_out),
    _rule("&#[0-9]+;"),
    # Words, and the contractions that are cut from them.
    _rule(WORD, CLITIC),
    _rule("[A-Za-z]*[A-MO-Za-mo-z]", NEGATION),
    _rule(WORD),
    _rule(rf"{APOSTROPHE}(?i:n{APOSTROPHE}?|em|[2-9]0s|till?|cause)"),
    _rule(rf"(?i:[ldj]|dunkin|somethin|ol){APOSTROPHE}"),
    _rule(rf"[A-HJ-XZn]{APOSTROPHE_LIKE}{ALPHA}{{2,}}"),
    _rule(rf"{ALPHA}+[aeiouyAEIOUY]{APOSTROPHE_LIKE}[aeiouA-Z]{ALPHA}*"),
    _rule(any_case(r"cont'd\.? nor'easter c'mon e'er s'mores ev'ry li'l nat'l o'o")),
    _rule(rf"[yY]{APOSTROPHE}", ALPHA),
    # Addresses.
    _rule(r"""(?i:https?)://[^\s"<>|(){}]+[^\s"<>|.!?(){},-]"""),
    _rule(rf"""(?i:www)\.(?:[^\s"<>|.!?(){{}},]+\.)+[a-zA-Z]{{2,4}}(?:/{URL_PATH})?"""),
    _rule(rf"""(?:[^\s"`'<>|.!?(){{}},-_$]+\.)+(?i:com|net|org|edu)(?:/{URL_PATH})?"""),
    _rule(r"""<?[a-zA-Z0-9][^\s"<>|(){}]*@(?:[^\s"<>|(){}.]+\.)*[^\s"<>|(){}.]+>?"""),
    _rule(rf"@[a-zA-Z_][a-zA-Z_0-9]*|#{LETTER}+"),
    _rule(CLITIC, "[^A-Za-z]", _straight_quotes),
    _rule(NEGATION, "[^A-Za-z]", _straight_quotes),
    # Numbers and money.
    _rule(r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}"),
    _rule(r"[-+]?(?:\d*(?:[.:,\u066b\u066c]\d+)+|\d+)"),
    _rule("[⁺⁻₊₋]?(?:[⁰¹²³⁴-⁹]+|[₀-₉]+)"),
    _rule(r"(?:\d{1,4}[- \u00a0])?\d{1,4}(?:\\?/|\u2044)\d{1,4}"),
    _rule(r"(?i:-(?:[lr][rcs]b)-|pro-|anti-|S&P-500|S&Ls)"),
    _rule(JOINED + r"\.", "[,;:]"),
    _rule(rf"{SLASHED_PIECE}(?:\\?/{SLASHED_PIECE}){{1,2}}"),
    _rule(r"[A-Z]*\$"),
    # Abbreviations, which keep their full stop.
    _rule(r"[A-Za-z]", rf"\.\s+(?:{SENTENCE_START}|{TAG})\s"),
    _rule(rf"(?:{FINAL})\.", r"[\s\S]{0,2}"),
    _rule(rf"(?:{MEDIAL}|{DOTTED}|[A-Za-z])\."),
    _rule(rf"{BEFORE_NUMBER}\.", r"\s?\d"),
    _rule(rf"{APOSTROPHE}\d\d", r"\s"),
    _rule(rf"{ALNUM}+(?:\.{ALNUM}+)*\.{FILE_TYPES}", r"[\s.?!,]"),
    _rule(rf"{WORD}\.", "[,;:]"),
    _rule(
        r"(?:\(\d{2,3}\)[ \u00a0]?|\+{0,2}(?:\d{2,4}[- \u00a0])?\d{2,4}[- \u00a0])"
        r"\d{3,4}[- \u00a0]?\d{3,5}",
        rewrite=_round_brackets,
    ),
    # Punctuation, faces and symbols.
    _rule('"|&quot;|&nbsp;', rewrite=_dropped),
    _rule(r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]]", "[^A-Za-z0-9]", _round_brackets),
    _rule(r"[-^x=~<>']_[-^x=~<>']"),
    _rule(r"\([-^x=~<>'][_.]?[-^x=~<>']\)", rewrite=_round_brackets),
    _rule(r"-{5,}|@+|#+|_+|\*+|(?:\\\*){1,3}|[?!]+|<<|>>"),
    _rule(r"-{1,4}|\.{3,5}|(?:\.[ \u00a0]){2,4}\.|[…\x85]", rewrite=_dropped),
    _rule(HYPHENATED + r"\.", "[,;:]"),
    _rule(HYPHENATED),
    _rule(JOINED),
    _rule(AMPERSANDED + r"\.", "[,;:]"),
    _rule(AMPERSANDED, rewrite=lambda token: token.replace("&amp;", "&")),
    _rule("'", r"[A-Za-z][^\s]", _dropped),
    _rule(CLITIC, rewrite=_straight_quotes),
    _rule(NEGATION, rewrite=_straight_quotes),
    _rule("''|&apos;|[`‘-‟\x91-\x94‹›«»]{1,2}", rewrite=_straight_quotes),
    _rule("[!-~\x80¡-¬®-¿×÷‖‗†-‣‰-‸※‾-⁂⁄₠₤€฿℀-⅏⅓-⅞←-⯿、。〒・！-･￠￡￥￦]", rewrite=_spelled_out),
    _rule(f"[{STOPS}]"),
]
# Most of a caption is plain words, commas and full stops, and a run of those needs no rules.
SPLIT = "|".join(map("".join, SPLIT_WORDS.items()))
NO_ABBREVIATION = rf"(?=[A-Za-z]+\.)(?!(?:{FINAL}|{MEDIAL}|{BEFORE_NUMBER}|[A-Za-z])\.)[A-Za-z]+\."
ORDINARY = re.compile(
    rf"(?: *(?!(?i:{SPLIT})\b)(?:[A-Za-z]+,?|,|(?:\.|{NO_ABBREVIATION})(?!\s\.))(?=\s))+"
)


def ptb_tokenize(caption: str) -> str:
    """Returns the caption's tokens, joined by spaces. Any line break counts as a space."""
    # A space inside a token, as in "1 1/2", is written as a no-break space.
    tokens = (
        token.lower().replace(" ", "\u00a0") for token in _lex(" ".join(caption.splitlines()))
    )
    return " ".join(token for token in tokens if token not in DROPPED)


def _lex(text: str) -> Iterator[str]:
    """Yields the tokens of one line, in their own case. A dropped token may come as ""."""
    text = text.rstrip()
    position = 0
    end = len(text)
    # Some rules look past their token. In pycocoevalcap they see into the next caption; here
    # they see its commonest start, so that no score depends on the captions' order.
    text += "\nA "
    while position < end:
        ordinary = ORDINARY.match(text, position)
        if ordinary:
            yield from ordinary[0].replace(",", "").replace(".", "").split()
            position = ordinary.end()
            continue
        token, rewrite = _longest_token(text, position)
        yield rewrite(token)
        position += len(token)


def _longest_token(text: str, position: int) -> tuple[str, Callable[[str], str]]:
    """Returns the token of the rule with the longest match at `position`, and how to rewrite it."""
    if text[position].isspace():
        return text[position], _dropped
    longest = None
    rewrite: Callable[[str], str] = _dropped  # Java deletes a character that no rule takes.
    for rule in RULES:
        match = rule.pattern.match(text, position)
        if match and (longest is None or match.end() > longest.end()):
            longest = match
            rewrite = rule.rewrite
    token = longest[1] if longest else text[position]
    return token, rewrite
