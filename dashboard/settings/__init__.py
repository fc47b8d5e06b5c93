"""Every variable is prefixed, so that a shell set up for the user's own app cannot redirect us.

Importing this touches no file: the data folder is made by the first command that needs it.
"""

from dashboard.settings.backends import *  # noqa: F403
from dashboard.settings.base import *  # noqa: F403
from dashboard.settings.mail import *  # noqa: F403
from dashboard.settings.web import *  # noqa: F403
