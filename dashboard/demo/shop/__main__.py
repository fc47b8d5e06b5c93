import os

import redis

from dashboard.demo.shop import READY, orders, payments, rails, tasks, webhooks

client = redis.Redis.from_url(os.environ["CELERY_BROKER_URL"], protocol=2)
webhooks.run()
payments.run(client)
orders.run(client)
rails.run(client)
tasks.run()
client.set(READY, "yes")
