import time

import pytest
from django.core.management import call_command

from dashboard.jobs.lease import Lease, LeaseLost
from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import schedule


def test_a_job_has_one_runner_and_a_frozen_one_can_write_nothing(db):
    schedule(Kind.DLQ, 1)
    frozen = Lease.claim(Kind.DLQ, 1)
    schedule(Kind.DLQ, 1)
    assert Lease.claim(Kind.DLQ, 1) is None
    Job.objects.update(leased_until=time.time() - 1)
    successor = Lease.claim(Kind.DLQ, 1)
    with pytest.raises(LeaseLost):
        frozen.check()
    with pytest.raises(LeaseLost), frozen.writing():
        pass
    frozen.run(lambda lease: None)
    assert successor.check() is None


def test_a_job_asked_for_while_it_runs_runs_again(db):
    schedule(Kind.DLQ, 1)
    Lease.claim(Kind.DLQ, 1).run(lambda lease: schedule(Kind.DLQ, 1) or time.time() + 3600)
    assert Lease.claim(Kind.DLQ, 1)


def test_a_job_that_fails_is_tried_again(db):
    schedule(Kind.DLQ, 1)
    Lease.claim(Kind.DLQ, 1).run(lambda lease: 1 / 0)
    assert time.time() < Job.objects.get(leased_until=None).due_at < time.time() + 10


def test_health_fails_when_sampling_has_stalled(client, db):
    assert client.get("/healthz").status_code == 200
    schedule(Kind.SAMPLE, 1, at=time.time() - 120)
    assert client.get("/healthz").status_code == 503


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out
