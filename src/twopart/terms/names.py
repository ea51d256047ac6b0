"""The names of parameters."""


def coefficient_name(part: str, column: str) -> str:
    return f"{part}[{column}]"


def squeezed(name: object) -> str:
    """Names match whatever their spacing."""
    return "".join(str(name).split())
