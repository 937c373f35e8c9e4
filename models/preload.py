"""Import this in a server. The models load these on first use, and a request or a job would wait for that."""

import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.stats  # noqa: F401
