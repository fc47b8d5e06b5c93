from django.db.backends.sqlite3 import base

from dashboard.database.turns import TakingTurns


class DatabaseWrapper(TakingTurns, base.DatabaseWrapper):
    pass
