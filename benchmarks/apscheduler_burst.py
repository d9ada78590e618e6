"""APScheduler with its SQLite store and no misfire limit: JOBS jobs, all due at SLOT.

Usage: apscheduler_burst.py DATABASE JOBS SLOT COMMAND
"""

import signal
import subprocess
import sys
from datetime import UTC, datetime

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler


def main():
    database, jobs, slot, command = sys.argv[1:]
    due = datetime.fromtimestamp(int(slot), UTC)
    scheduler = BackgroundScheduler(
        jobstores={"default": SQLAlchemyJobStore(url=f"sqlite:///{database}")},
        job_defaults={"misfire_grace_time": None},
        timezone=UTC,
    )
    scheduler.start()
    for _ in range(int(jobs)):
        scheduler.add_job(
            subprocess.call,
            "cron",
            args=[["/bin/sh", "-c", command]],
            hour=due.hour,
            minute=due.minute,
            second=due.second,
        )
    print("ready", flush=True)
    signal.pause()


if __name__ == "__main__":
    main()
