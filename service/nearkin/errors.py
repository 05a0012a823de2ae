"""The errors that users see. A message names the cause and, where there is one, the remedy."""


class NearkinError(Exception):
    status = 500
    code = "internal"


class Invalid(NearkinError):
    status = 422
    code = "invalid"


class Malformed(NearkinError):
    status = 400
    code = "malformed"


class Unauthorized(NearkinError):
    status = 401
    code = "unauthorized"


class Forbidden(NearkinError):
    status = 403
    code = "forbidden"


class NotFound(NearkinError):
    status = 404
    code = "not_found"


class NotAllowed(NearkinError):
    status = 405
    code = "method_not_allowed"


class TooSlow(NearkinError):
    status = 408
    code = "too_slow"


class Conflict(NearkinError):
    status = 409
    code = "conflict"


class TooLarge(NearkinError):
    status = 413
    code = "too_large"


class UnknownEncoding(NearkinError):
    status = 415
    code = "unknown_encoding"


class HeadTooLarge(NearkinError):
    status = 431
    code = "head_too_large"


class Overloaded(NearkinError):
    status = 429
    code = "overloaded"


class Damaged(NearkinError):
    code = "damaged"


class Unavailable(NearkinError):
    status = 503
    code = "unavailable"


class DiskFull(NearkinError):
    status = 507
    code = "disk_full"


class Misconfigured(NearkinError):
    code = "misconfigured"
