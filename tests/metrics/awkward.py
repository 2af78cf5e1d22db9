"""Awkward captions, and the real Java tokenizer to hold ours against."""

import random
import subprocess
from pathlib import Path

from pycocoevalcap.tokenizer import ptbtokenizer

WORDS = "a A the The man dog Two dogs runs in on red park boy girls shirt is and of PIZZA".split()
ODDITIES = {
    "contractions": "don't can't won't isn't it's I'm they're we've he'll she'd cannot gonna "
    "wanna gotta DON'T It'S ain't y'all o'clock O'Neill rock'n'roll 'n' 'em ma'am 'til 'tis "
    "runnin' don’t it’s they’re shouldn't've d'oeuvres s'mores",
    "possessives": "man's men's dogs' James' dog’s dogs’ MAN'S 's McDonald's 1990's A's man`s",
    "quotes": '"stop" \'stop\' “stop” ‘stop’ " \' `` \'\' «stop» "Hi!" "no." \'a\' 12" 6\'2" '
    "\"dog's\" „so“ 'red",
    "brackets": "(red) [red] {red} ( ) (a) (s) dog(s) <b> <red> < > (1) :) ;-) :D (555)",
    "hyphens": "t-shirt T-Shirt black-and-white 3-year-old - -- --- — – red- -red red--blue "
    "x-ray e-mail 4-wheeler red—blue anti- under_score and/or w/ black/white s/he 24/7 a/b/c/d",
    "numbers": "1 12 3.5 1,000 10:30 1/2 .5 5. 1st 2nd 4x4 1990s '90s '08 -5 +3 50% $5 $5.99 #1 "
    "12/25/2010 1-2 5pm 5'9 2.5-inch 555-123-4567 100 2000 ½ 1½ m² 10.5kg 1,2,3",
    "abbreviations": "Mr. Mrs. Dr. St. st. U.S. U.S.A. u.s. a.m. p.m. etc. e.g. i.e. vs. Jr. "
    "No. no. Inc. Co. Ave. ft. lb. oz. T.V. tv. D.C. Jan. mar. wash. Wash. sat. sun. A. b. "
    "Ph.D. Mt. approx. U.S photo.jpg dog.The art. in.",
    "symbols": "& A&W b&w AT&T &amp; &quot; @ @home #tag # * ** + = % $ £5 €5 5¢ ° 90° © ™ ~ ^ | "
    "\\ / _ ... … .. ! !! ?! ? ; : , . • → ♥ 🙂 ¿ www.site.com http://a.org/b me@site.org C++",
    "accents": "café naïve jalapeño Müller señor's crème-brûlée ÉCOLE São cafe\u0301 Straße 寿司 "
    "собака कुत्ता দৌড়ায় สุนัขวิ่ง كَلْب כֶּלֶב நாய் ನಾಯಿ",
    "spaces": "a\tb a\u00a0b a\u2009b a\u200bb a\u00adb",
}


def awkward_captions(count, seed):
    rng = random.Random(seed)
    oddities = [item for items in ODDITIES.values() for item in items.split(" ")]
    for _ in range(count):
        words = [rng.choice(oddities if rng.random() < 0.3 else WORDS) for _ in range(8)]
        words = [word + rng.choice([""] * 25 + list(".,;:!?")) for word in words]
        yield " ".join(words) + rng.choice(["", ".", " .", "!", ". "])


def java_tokenize(captions, folder):
    """pycocoevalcap's tokenizer, with a line between captions so that none sees the next."""
    path = folder / "captions.txt"
    path.write_text("".join(f"{caption}\nA x\n" for caption in captions), encoding="utf-8")
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    command = ["java", "-cp", jar, "edu.stanford.nlp.process.PTBTokenizer"]
    output = subprocess.run(
        [*command, "-preserveLines", "-lowerCase", path], capture_output=True, check=True
    ).stdout.decode()
    return [
        " ".join(word for word in line.rstrip().split(" ") if word not in ptbtokenizer.PUNCTUATIONS)
        for line in output.split("\n")[: 2 * len(captions) : 2]
    ]
