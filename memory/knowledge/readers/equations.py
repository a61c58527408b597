"""Equations from Office and from MathML, written on one line: 2/3, x^2, √(a+b)."""

import re
from collections.abc import Callable

from memory.knowledge.readers.inline import bracketed, fraction
from memory.knowledge.readers.office import Element

M = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"


def equation_text(element: Element, is_shown: Callable[[Element], bool]) -> str:  # noqa: C901 - a case a notation
    def written(node: Element | None) -> str:
        return "" if node is None else equation_text(node, is_shown)

    def part(name: str) -> str:
        return written(element.find(M + name))

    def sign(path: str, default: str) -> str:
        found = element.find(M + path.replace("/", f"/{M}"))
        return default if found is None else found.get(M + "val", default)

    def script(mark: str, name: str) -> str:
        text = part(name)
        return f"{mark}{bracketed(text)}" if text else ""

    if not is_shown(element):
        return ""
    match element.tag.removeprefix(M):
        case "t":
            return element.text or ""
        case "f":
            is_stack = sign("fPr/type", "bar") == "noBar"
            return f"{part('num')}; {part('den')}" if is_stack else fraction(part("num"), part("den"))
        case "sSup" | "sSub" | "sSubSup":
            return bracketed(part("e")) + script("_", "sub") + script("^", "sup")
        case "sPre":
            return f"{script('_', 'sub')}{script('^', 'sup')} {part('e')}"
        case "limLow" | "limUpp":
            return part("e") + script("_" if element.tag == M + "limLow" else "^", "lim")
        case "rad":
            return f"({part('e')})^(1/{bracketed(part('deg'))})" if part("deg") else f"√({part('e')})"
        case "nary":
            return f"{sign('naryPr/chr', '∫')}{script('_', 'sub')}{script('^', 'sup')} {part('e')}"
        case "func":
            return f"{part('fName')} {bracketed(part('e'))}"
        case "d":
            inside = sign("dPr/sepChr", "|").join(map(written, element.iterchildren(M + "e")))
            return sign("dPr/begChr", "(") + inside + sign("dPr/endChr", ")")
        case "m" | "eqArr" | "oMathPara":
            return "; ".join(filter(None, map(written, element)))
        case "mr":
            return ", ".join(filter(None, map(written, element)))
    text = ""
    for child in element:
        term = written(child)
        # Side by side, 1 and 1/2 would read as 11/2, and x^2 and 3 as x^23.
        is_set_apart = child.tag != M + "r" or re.search(r"[/^_]\w+$", text)
        text += f" {term}" if is_set_apart and text[-1:].isalnum() and term[:1].isalnum() else term
    return text


def formula_text(element: Element) -> str:
    """MathML on one line."""
    terms = [formula_text(child) for child in element if not child.tag.startswith("annotation")]
    match element.tag, terms:
        case "mfrac", [top, bottom]:
            return f" {fraction(top, bottom)} "
        case "msup" | "mover", [base, script]:
            return f"{base}^{bracketed(script)} "
        case "msub" | "munder", [base, script]:
            return f"{base}_{bracketed(script)} "
        case "msubsup" | "munderover", [base, lower, upper]:
            return f"{base}_{bracketed(lower)}^{bracketed(upper)} "
        case "mroot", [base, degree]:
            return f"({base})^(1/{bracketed(degree)}) "
        case "msqrt", _:
            return f"√({''.join(terms)})"
        case "mtd" | "mtr", _:
            return f"{''.join(terms)} "
    return (element.text or "").strip() + "".join(terms)
