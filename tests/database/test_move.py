import json

from tests.support.waiting import until


def test_an_installation_moves_to_postgresql_whole(embedded, postgresql, lists, restricted):
    product, dead = embedded, [b"nul\0 \xff", b'{"error": "half \\ud83d", "n": 1}', "東京".encode(), b"last"]
    lists.kill("jobs", *dead)
    product.serve(restricted("~* &* +@all"))
    product.create_admin()
    product.post("/rules/new/", name="Backlog", queues="jobs", metric="depth", above="2")
    dlq = f"/queues/{product.queue_id('jobs:dlq')}"

    def finish(path):
        product.post(path)
        until(lambda: not product.sql("SELECT 1 FROM letters_operation WHERE state = 'running'"))

    until(lambda: product.sql("SELECT 1 FROM letters_index WHERE present = 4"))
    purge = product.post(f"{dlq}/preview/", do="purge all")
    finish(f"{purge}start/")
    finish(f"{purge}undo/")
    assert product.sql("SELECT SUM(held) FROM queues_queue") == [(4,)]
    product.sql("UPDATE sqlite_sequence SET seq = 900 WHERE name = 'letters_letter'")  # As if later ones were erased.
    product.sql("UPDATE letters_payload SET attributes = ? WHERE letter_id = 4", json.dumps({"z": "\0", "a": 1}))
    tables = [
        name
        for (name,) in product.sql("SELECT name FROM sqlite_master WHERE name NOT LIKE 'sqlite%' AND type = 'table'")
    ]

    def counts():
        return {table: product.sql(f"SELECT COUNT(*) FROM {table}") for table in tables}

    moving = product.twin()
    moving.environment["QUEUEWATCH_DATABASE_URL"] = postgresql.new_database()
    assert "Stop Queuewatch first" in moving.run("move").stderr
    product.stop()
    before = counts()
    moving.environment["QUEUEWATCH_SECRET_KEY"] = "another" * 9
    assert "another secret key" in moving.run("move").stderr
    moving.environment["QUEUEWATCH_SECRET_KEY"] = (product.data / "secret_key").read_text()
    moved = moving.run("move")
    assert (moved.returncode, moved.stderr) == (0, "")

    product.environment = moving.environment
    assert counts() == before
    assert product.sql("SELECT attributes FROM letters_payload WHERE letter_id = 4") == [('{"z": "\\u0000", "a": 1}',)]
    product.serve()
    assert "Backlog" in product.get("/alerts/")  # With the login from before.
    lists.kill("jobs", b"new")
    until(lambda: product.sql("SELECT 1 FROM letters_letter WHERE id = 901"))
    finish(product.post(f"{dlq}/preview/", do="redrive all") + "start/")
    assert lists.take("jobs") == [*dead, b"new"]

    assert "There is no" in product.run("move").stderr
    (product.data / "queuewatch.sqlite3.moved").rename(product.data / "queuewatch.sqlite3")
    assert "already has users or sources" in product.run("move").stderr
