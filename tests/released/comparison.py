"""Finds what a program written against one description of the surface would miss in another."""

from itertools import takewhile

_MAY_GROW = ("extras", "environment", "bases", "files", "headers")


def breaks(old, new, path=()):
    """A sentence for each break. Whatever only `new` has is an addition, unless it is a new demand."""
    key, where = path[-1] if path else None, " > ".join(path)
    if key == "parameters" and isinstance(old, list):
        return [f"{where}: {problem}" for problem in _parameter_breaks(old, new)]
    if key == "options":
        return [f"{where} > {flag}: {problem}" for flag, problem in _options_breaks(old, new)]
    if key == "positionals":
        narrower = new["least"] > old["least"] or _most(new) < _most(old)
        return [f"{where}: was {old}, is {new}"] if narrower else []
    if isinstance(old, dict):
        gone = [f"{' > '.join((*path, name))}: is gone" for name in old if name not in new]
        return gone + [found for name in old if name in new for found in breaks(old[name], new[name], (*path, name))]
    if key in _MAY_GROW:
        return [f"{where} > {item}: is gone" for item in old if item not in new]
    return [] if old == new else [f"{where}: was {old!r}, is {new!r}"]


def _most(positionals):
    return float("inf") if positionals["most"] is None else positionals["most"]


def _options_breaks(old, new):
    for flag, option in new.items():
        if option.get("required") and not old.get(flag, {}).get("required"):
            yield flag, "is now required"
    for flag, was in old.items():
        if (now := new.get(flag)) is None:
            yield flag, "is gone"
            continue
        for key in ("values", "default", "alone"):
            if was.get(key) != now.get(key):
                yield flag, f"its {key} was {was.get(key)!r}, is {now.get(key)!r}"
        if was.get("repeats") and not now.get("repeats"):
            yield flag, "can no longer be repeated"
        if "choices" in now and not {*was.get("choices", ["anything"])} <= {*now["choices"]}:
            yield flag, f"its choices were {was.get('choices', 'open')}, are {now['choices']}"
        if "choices" not in was and (refused := {*now.get("refuses", ())} - {*was.get("refuses", ())}):
            yield flag, f"now refuses {sorted(refused)}"
        if rivals := {*now.get("excludes", ())} & old.keys() - {*was.get("excludes", ())}:
            yield flag, f"now excludes {sorted(rivals)}"


def _parameter_breaks(old, new):
    was, now = _defaults(old), _defaults(new)
    for name, default in was.items():
        if name not in now:
            yield f"{name} is gone"
        elif default and default != now[name]:
            yield f"the default of {name} was {default}, is {now[name] or 'gone'}"
        elif name in _positional_only(new) and name not in _positional_only(old):
            yield f"{name} can no longer be given by name"
    yield from (f"{name} is new and has no default" for name in now.keys() - was if not now[name] and name[0] != "*")
    before, after = _positional(old), _positional(new)
    if before != (after if "*args" in old else after[: len(before)]):
        yield f"the positional ones were {before}, are {after}"


def _defaults(parameters):
    """From each name to the text of its default, which is empty if it has none."""
    return {word.partition("=")[0]: word.partition("=")[2] for word in parameters if word not in ("*", "/")}


def _positional(parameters):
    return list(_defaults(takewhile(lambda word: not word.startswith("*"), parameters)))


def _positional_only(parameters):
    return _defaults(parameters[: parameters.index("/")]) if "/" in parameters else {}
