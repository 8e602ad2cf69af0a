"""Any text as LaTeX that shows it, and that compiles with no package and in any font encoding."""

import re
import unicodedata


def _math(letters: str, commands: str) -> dict[str, str]:
    return {each: f"$\\{name}$" for each, name in zip(letters, commands.split(), strict=True)}


_COMMANDS = (
    {each: f"\\{each}" for each in "&%$#_{}"}
    # After the end of a row, LaTeX would read these as part of that command.
    | {each: f"{{{each}}}" for each in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | _math("αβγδεϵζηθικ", "alpha beta gamma delta varepsilon epsilon zeta eta theta iota kappa")
    | _math("λμµνξπρσςτυ", "lambda mu mu nu xi pi rho sigma varsigma tau upsilon")
    | _math("φϕχψω", "varphi phi chi psi omega")
    | _math("ΓΔΘΛΞΠΣΥΦΨΩ", "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega")
    | _math("±×÷·≤≥≠≈∞∈∅ℓ", "pm times div cdot leq geq neq approx infty in emptyset ell")
    | _math("→←↑↓↔⇒", "rightarrow leftarrow uparrow downarrow leftrightarrow Rightarrow")
    | _math("†‡∇∗", "dagger ddagger nabla ast")
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
    | {"−": "$-$", "°": r"$^\circ$", "⁻": "$^-$"}
    | {each: f"$^{digit}$" for digit, each in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}
    | {each: f"$_{digit}$" for digit, each in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
_AS_THEY_ARE = "ßæÆœŒøØłŁ–—‘’“”…¡¿"
# The accents that the oldest font encoding can set: all but the ogonek, in the common alphabets.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_LIGATURE = re.compile(r"([-,'`])(?=\1)|[!?](?=`)")


def latex_text(text: str) -> str:
    line = " ".join(unicodedata.normalize("NFC", text).splitlines())
    return _LIGATURE.sub(r"\g<0>{}", "".join(map(_character, line)))


def _character(each: str) -> str:
    if each in _COMMANDS:
        return _COMMANDS[each]
    if each.isspace():
        return " "
    is_accented = each < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", each))
    if " " < each <= "~" or is_accented or each in _AS_THEY_ARE:
        return each
    # pdfLaTeX stops at a character that it lacks, so it gets the code. XeLaTeX and LuaLaTeX go on.
    code = f"{{[}}U+{ord(each):04X}{{]}}"
    return rf"{{\ifdefined\Umathchar {each}\else{code}\fi}}" if each.isprintable() else code
