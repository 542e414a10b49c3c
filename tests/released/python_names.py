"""The names that Python programs use, with their signatures. Type annotations are left out."""

import ctypes
import inspect

_PROTOCOLS = ("__len__", "__iter__", "__getitem__", "__call__", "__enter__", "__exit__", "_repr_html_")


def describe():
    import yolocl

    net = yolocl.compat.dnn.readNetFromDarknet("toy.cfg", "toy.weights")
    with yolocl.load(weights="toy.weights") as model:
        names = describe_name("yolocl", yolocl)
        # Users never call these constructors: they get the objects from the functions above.
        names |= describe_members("yolocl.Model", model)
        names["yolocl.Model"].pop("parameters", None)
    names |= describe_members("readNet()", net)
    names |= describe_members("readNet().getLayer()", net.getLayer(1))
    return dict(sorted(names.items()))


def describe_name(path, value):
    """From each dotted name at or below `path` to its description."""
    if inspect.ismodule(value) and value.__name__.startswith("yolocl"):
        names = {path: {"kind": "module"}}
        for name in value.__all__:
            names |= describe_name(f"{path}.{name}", getattr(value, name))
        return names
    if not (_is_ours(value) and callable(value)):  # as `c_float`, whose details are Python's
        return {path: {"kind": "attribute"}}
    if inspect.isclass(value):
        return {path: _describe_class(value)} | describe_members(path, value)
    return {path: {"kind": "function", "parameters": parameters(value)}}


def describe_members(path, owner):
    cls = owner if inspect.isclass(owner) else type(owner)
    foreign = {name for base in cls.__mro__ if not _is_ours(base) for name in vars(base)}
    names = {}
    for name in {*dir(owner), *getattr(cls, "__dataclass_fields__", ())} - foreign:
        member = inspect.getattr_static(cls, name, None)
        if name in _PROTOCOLS:
            names[f"{path}.{name}"] = {"kind": "protocol"}
        elif name.startswith("_"):
            continue
        elif inspect.isfunction(member):
            names[f"{path}.{name}"] = {"kind": "method", "parameters": parameters(member)[1:]}
        else:
            names[f"{path}.{name}"] = {"kind": "attribute"}
    return names


def parameters(function):
    """As in the source: `name`, `name=DEFAULT`, and the marks `/`, `*`, `*args` and `**kwargs`."""
    described = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not {"*", "*args"} & {*described}:
            described.append("*")
        stars = {parameter.VAR_POSITIONAL: "*args", parameter.VAR_KEYWORD: "**kwargs"}
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        word = stars.get(parameter.kind, parameter.name + default)
        described = [*described[:-1], word, "/"] if parameter.kind is parameter.POSITIONAL_ONLY else [*described, word]
    return described


def _describe_class(cls):
    bases = sorted(base.__name__ for base in cls.__mro__[1:-1] if not base.__name__.startswith("_"))
    described = {"kind": "class", "bases": bases}
    if issubclass(cls, ctypes.Structure):
        return described | {"fields": [field[0] for field in cls._fields_]}
    if issubclass(cls, tuple):  # programs unpack it, so even a field at the end is a break
        described["fields"] = list(cls._fields)
    return described if issubclass(cls, BaseException) else described | {"parameters": parameters(cls)}


def _is_ours(value):
    if inspect.isclass(value) and issubclass(value, ctypes._Pointer):  # it takes the module of its first user
        return False
    return getattr(value, "__module__", "").partition(".")[0] == "yolocl"
