"""What the docs' charts have in common."""


def label(x, y, words, more=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{words}</text>'


def picture(parts, height):
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 {height}" width="780" '
        'font-family="sans-serif" font-size="13" fill="#1b222c">'
    )
    return "\n".join([opening, f'<path d="M0 0h780v{height}H0z" fill="#fff"/>', *parts, "</svg>\n"])
