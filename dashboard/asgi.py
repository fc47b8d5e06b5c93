from channels.routing import ProtocolTypeRouter
from channels.sessions import CookieMiddleware
from django.core.asgi import get_asgi_application

from dashboard.limits import limited
from dashboard.live.consumer import PageConsumer

application = ProtocolTypeRouter(
    {"http": limited(get_asgi_application()), "websocket": CookieMiddleware(PageConsumer.as_asgi())}
)
