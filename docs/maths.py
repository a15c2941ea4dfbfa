"""An MkDocs hook that turns TeX into MathML, so that the site needs no script from elsewhere."""

import html
import re

from latex2mathml.converter import convert

MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(page_html, **_):
    def render(found):
        tex = html.unescape(found[2]).replace("'", r"\text{′}")  # Raised twice, it is a speck.
        return convert(tex, display="block" if found[1] == "div" else "inline")

    return MATHS.sub(render, page_html)
