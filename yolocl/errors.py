"""The errors and warnings that yolocl raises. Any module may import this one."""


class YoloclError(Exception):
    """Base of every error that a user's file, argument or device causes."""


class ModelError(YoloclError):
    """A cfg, weights, names or data file is missing, wrong or unsupported."""


class InputError(YoloclError, ValueError):
    """An image, tensor or argument cannot be used."""


class DeviceError(YoloclError):
    """No OpenCL device fits the request, or the device failed."""


class YoloclWarning(UserWarning):
    """Something looks like a mistake, but has one plain meaning, which was used."""
