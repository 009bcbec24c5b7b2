"""Chemical formulas and molar masses."""

import re
from collections.abc import Container

# Standard atomic weights in g/mol, as Cantera 3.2 lists them. D is deuterium, and Tr tritium.
_WEIGHTS = """
H=1.008 He=4.002602 Li=6.94 Be=9.0121831 B=10.81 C=12.011 N=14.007 O=15.999 F=18.998403163
Ne=20.1797 Na=22.98976928 Mg=24.305 Al=26.9815384 Si=28.085 P=30.973761998 S=32.06 Cl=35.45
Ar=39.95 K=39.0983 Ca=40.078 Sc=44.955908 Ti=47.867 V=50.9415 Cr=51.9961 Mn=54.938043 Fe=55.845
Co=58.933194 Ni=58.6934 Cu=63.546 Zn=65.38 Ga=69.723 Ge=72.63 As=74.921595 Se=78.971 Br=79.904
Kr=83.798 Rb=85.4678 Sr=87.62 Y=88.90584 Zr=91.224 Nb=92.90637 Mo=95.95 Ru=101.07 Rh=102.90549
Pd=106.42 Ag=107.8682 Cd=112.414 In=114.818 Sn=118.71 Sb=121.76 Te=127.6 I=126.90447 Xe=131.293
Cs=132.90545196 Ba=137.327 La=138.90547 Ce=140.116 Pr=140.90766 Nd=144.242 Sm=150.36 Eu=151.964
Gd=157.25 Tb=158.925354 Dy=162.5 Ho=164.930328 Er=167.259 Tm=168.934218 Yb=173.045 Lu=174.9668
Hf=178.49 Ta=180.94788 W=183.84 Re=186.207 Os=190.23 Ir=192.217 Pt=195.084 Au=196.96657
Hg=200.592 Tl=204.38 Pb=207.2 Bi=208.9804 Th=232.0377 Pa=231.03588 U=238.02891 D=2.0141017781
Tr=3.0160492820
"""
KILOGRAMS_PER_MOLE = {s: float(w) / 1000 for s, w in re.findall(r"(\w+)=(\S+)", _WEIGHTS)}
_PART = re.compile(
    r"(?P<opening>\()|(?:(?P<element>[A-Z][a-z]*|\[[A-Z][a-z0-9_]*\])|(?P<closing>\)))"
    r"(?P<count>[0-9]{1,6}(?:\.[0-9]{1,24})?)?"
)
_LONGEST = 200


def parse_formula(formula: str, elements: Container[str] = KILOGRAMS_PER_MOLE) -> dict[str, float]:
    """The atoms of a formula such as `Ca(OH)2`, by symbol. Raises `ValueError` with a remedy."""
    if not 0 < len(formula) <= _LONGEST:
        raise ValueError(f"give a formula of 1 to {_LONGEST} characters, such as Ca(OH)2")
    groups: list[dict[str, float]] = [{}]
    place = 0
    while place < len(formula):
        part = _PART.match(formula, place)
        if part is None or (part["closing"] and len(groups) == 1):
            remedy = "write a neutral formula such as Ca(OH)2"
            raise ValueError(f"has '{formula[place]}' at character {place + 1}; {remedy}")
        place = part.end()
        if part["opening"]:
            groups.append({})
            continue
        # Brackets keep the digits of a symbol such as [C13] apart from its count.
        element = (part["element"] or "").strip("[]")
        if element and element not in elements:
            raise ValueError(f"has no element '{element}'; mind the case, as in NaCl")
        for symbol, count in ({element: 1.0} if element else groups.pop()).items():
            groups[-1][symbol] = groups[-1].get(symbol, 0.0) + count * float(part["count"] or 1)
    if len(groups) > 1:
        raise ValueError("leaves a '(' open; close it")
    atoms = groups.pop()
    if not atoms or not all(0 < count <= 1e9 for count in atoms.values()):
        raise ValueError("needs between 0 and 10^9 atoms of each element that it names")
    return dict(sorted(atoms.items()))
