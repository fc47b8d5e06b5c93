from dashboard.settings import *  # noqa: F403

ROOT_URLCONF = "dashboard.demo.urls"
EMAIL_HOST = "terminal"
EMAIL_BACKEND = "dashboard.demo.mail.SubjectPrinter"
