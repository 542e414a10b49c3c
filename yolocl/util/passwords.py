"""Keeps the passwords in addresses out of everything that is shown or logged."""

import re

_LOGIN = re.compile(r"(?<=://).*@", re.DOTALL)  # to the last @, since people leave / ? # and @ in passwords unescaped
_PARAMETER = re.compile(r"((?:pass(?:word|wd)?|pwd|pas|secret|token|key|auth)=)[^&\s]+", re.IGNORECASE)


def hide_passwords(text: str) -> str:
    """Without the login of the address in it, and with `***` for parameters such as `pwd=`, which cameras use."""
    return hide_parameters(_LOGIN.sub("", text)) if "://" in text else text


def hide_parameters(url: str) -> str:
    return _PARAMETER.sub(r"\1***", url)
