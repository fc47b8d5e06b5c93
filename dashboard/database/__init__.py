"""Django's database backends, made to behave alike. Above all, one transaction runs at a time."""
