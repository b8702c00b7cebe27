"""Derives table.txt from the weights that databases give to characters.

The table is frozen, so this script only records how it was made: from MariaDB
10.11, MySQL 9.6, ICU 72 and 78, and the contractions in allkeys.txt of UCA 13.

    derive.py MARIADB_SOCKET MYSQL_SOCKET ALLKEYS LIBICUI18N... >table.txt

Each collation gives one equation for each character: the character equals its
weights. The script solves them all together, by replacing symbols with others.
"""

import ctypes
import re
import subprocess
import sys
import unicodedata
from collections.abc import Iterator

Symbol = str | tuple[str, int]  # a character, or a collation and one of its weights
Equation = tuple[str, list[Symbol]]

BASIC = [chr(c) for c in range(0x10000) if not 0xD800 <= c < 0xE000]
BEYOND = [chr(c) for c in [*range(0x10000, 0x20000), *range(0x2F800, 0x2FA20), *range(0xE0000, 0xE1000)]]
BEYOND += sorted({d for c in BASIC + BEYOND for d in unicodedata.normalize("NFKD", c) if d > "\uffff"} - set(BEYOND))
LATIN1 = [bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(256)]

# Versions disagree on whether a hamza comes before or after its letter, so one of the two must go.
replacements: dict[Symbol, list[Symbol]] = {"\u0621": []}


def sql_weights(socket: str, collation: str, texts: list[str]) -> Iterator[Equation]:
    charset = collation.split("_")[0]
    script = "CREATE DATABASE IF NOT EXISTS fold; USE fold; CREATE TEMPORARY TABLE t (n SERIAL, s VARCHAR(8) CHARSET utf8mb4);"
    script += "INSERT INTO t (s) VALUES " + ",".join(f"(x'{text.encode().hex()}')" for text in texts) + ";"
    script += f"SELECT HEX(WEIGHT_STRING(CONVERT(s USING {charset}) COLLATE {collation})) FROM t ORDER BY n"
    client = ["mariadb", "--no-defaults", "-N", "-uroot", "-S", socket]
    lines = subprocess.run(client, input=script, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    # A character that the collation does not list has a pair of weights, which starts with FB.
    weight = ".." if charset == "latin1" else "...." if "general" in collation else "FB......|...."
    for text, line in zip(texts, lines, strict=True):
        yield text, [(collation, int(w, 16)) for w in re.findall(weight, line)]


def icu_weights(path: str, texts: list[str]) -> Iterator[Equation]:
    library, version = ctypes.CDLL(path), path.split(".so.")[1]
    start, elements, advance, close = (library[f"ucol_{name}_{version}"] for name in ("open", "openElements", "next", "closeElements"))
    start.restype = elements.restype = ctypes.c_void_p
    status = ctypes.byref(ctypes.c_int())
    root = ctypes.c_void_p(start(b"", status))
    for text in texts:
        units = text.encode("utf-16-le")
        cursor = ctypes.c_void_p(elements(root, units, len(units) // 2, status))
        weights: list[int] = []
        while (element := advance(cursor, status)) != -1:
            if element & 0xC0 == 0xC0:  # the second half of a weight
                weights[-1] |= element >> 16 & 0xFFFF
            else:
                weights.append(element & 0xFFFF0000)
        close(cursor)
        yield text, [(path, w) for w in weights if w]


def resolve(symbols: str | list[Symbol]) -> list[Symbol]:
    return [r for s in symbols for r in (resolve(replacements[s]) if s in replacements else [s])]


def rank(symbol: Symbol) -> tuple[int, bool, str]:
    """Orders symbols so that the plainest of those that are equal stands for them all."""
    if not isinstance(symbol, str):
        return 2, False, ""
    return int(not symbol.isascii()), not symbol.islower(), symbol


def solve(text: str, weights: list[Symbol], force: bool) -> bool:
    """Makes both sides equal. Without force, it gives up where that would cost information."""
    while True:
        left, right = resolve(text), resolve(weights)
        while left and right and left[0] == right[0]:
            del left[0], right[0]
        while left and right and left[-1] == right[-1]:
            del left[-1], right[-1]
        if not left and not right:
            return True
        left, right = sorted((left, right), key=len)
        worst = max(left + right, key=rank)
        if not left and right in (["e"], ["s"]):  # fold.go drops these after "a" and "s"
            return True
        if rank(worst)[0] == 0 and len(right) > 1:
            raise ValueError(f"{ascii(text)} would make {left} equal {right}")
        if len(left) == len(right) == 1:
            best = min(left + right, key=rank)
            replacements[worst] = [best]
        elif len(left) == 1 and left[0] not in right and rank(left[0])[0] > 0:
            replacements[left[0]] = right
        elif not force:
            return False
        elif len(left) == len(right) and sorted(left, key=str) != sorted(right, key=str) and rank(max(left[0], right[0], key=rank))[0] > 0:
            best, other = sorted((left[0], right[0]), key=rank)
            replacements[other] = [best]
        else:
            replacements[worst] = []


def main(mariadb: str, mysql: str, allkeys: str, *icus: str) -> None:
    with open(allkeys, encoding="utf-8") as file:
        listed = re.findall(r"^(\w+(?: \w+)+) +;", file.read(), re.MULTILINE)
    everything = BASIC + BEYOND + ["".join(chr(int(c, 16)) for c in codes.split()) for codes in listed]
    equations: list[Equation] = [
        *(e for icu in icus for e in icu_weights(icu, everything)),
        *sql_weights(mariadb, "utf8mb4_uca1400_ai_ci", everything),
        *sql_weights(mysql, "utf8mb4_0900_ai_ci", everything),
        *sql_weights(mysql, "utf8mb4_unicode_520_ci", everything),
        *sql_weights(mysql, "utf8mb4_unicode_ci", BASIC),
        *sql_weights(mysql, "utf8mb4_general_ci", BASIC),
        *sql_weights(mysql, "latin1_general_ci", LATIN1),
        *sql_weights(mysql, "latin1_swedish_ci", LATIN1),
        *((c, list(c.lower())) for c in BASIC + BEYOND),
    ]
    # MySQL keeps only 8 of this ligature's 18 weights. To follow that would erase the letters of the other 10.
    equations = [e for e in equations if e[0] != "\ufdfa" or len(e[1]) > 8]
    hard = [e for e in equations if not solve(*e, force=False)]
    hard = [e for e in hard if not solve(*e, force=False)]
    for equation in hard:
        solve(*equation, force=True)
    # A weight that no character has alone is named by a character for private use.
    spare: dict[Symbol, str] = {}
    for c in sorted(BASIC + BEYOND):
        folded = [s if isinstance(s, str) else spare.setdefault(s, chr(0xF0000 + len(spare))) for s in resolve(c)]
        if folded != [c]:
            print(*(f"{ord(s):X}" for s in [c, *folded]))


if __name__ == "__main__":
    main(*sys.argv[1:])
