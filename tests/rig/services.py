"""A throwaway Postgres and Redis on loopback.

python -m tests.rig.services COMMAND...    runs a command with DATABASE_URL and REDIS_URL set
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg
import redis

from .agent import key
from .background import eventually, free_port
from .process import Process


def postgres_program(name):
    """Debian keeps the server's programs off the PATH."""
    return shutil.which(name) or max(map(str, Path("/usr/lib/postgresql").glob(f"*/bin/{name}")), default=None)


def missing():
    found = {"initdb": postgres_program("initdb"), "redis-server": shutil.which("redis-server")}
    return [name for name, path in found.items() if not path]


class Services:
    def __init__(self, durable=True):
        self.folder = Path(tempfile.mkdtemp(prefix="openclaw-web-services-"))
        self.postgres_port, self.redis_port = free_port(), free_port()
        self.redis_url = f"redis://127.0.0.1:{self.redis_port}"
        self.options = f"-p {self.postgres_port} -h 127.0.0.1 -k {self.folder} -N 200" + " -F" * (not durable)
        self.user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)

    def __enter__(self):
        self.postgres("initdb", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start_postgres()
        self.start_redis()
        return self

    def __exit__(self, *_):
        self.redis.kill()
        self.stop_postgres()
        shutil.rmtree(self.folder, ignore_errors=True)

    def postgres(self, program, *args):
        command = [postgres_program(program), "-D", self.folder / "data", *args]
        subprocess.run(command, user=self.user, cwd=self.folder, stdout=subprocess.DEVNULL, check=True)

    def start_postgres(self):
        self.postgres("pg_ctl", "start", "--log", self.folder / "postgres.log", "-o", self.options)

    def stop_postgres(self):
        self.postgres("pg_ctl", "stop", "--mode=immediate")

    def start_redis(self):
        command = ["redis-server", "--port", str(self.redis_port), "--bind", "127.0.0.1", "--save", ""]
        self.redis = Process(command, self.folder / "redis.log", cwd=self.folder)
        assert eventually(self.empty_redis, 20)

    def empty_redis(self):
        try:
            with redis.from_url(self.redis_url) as client:
                return client.flushall()
        except redis.ConnectionError:
            return False

    def fresh(self):
        """The variables for an empty database and an empty Redis."""
        server, name = f"postgres://postgres@127.0.0.1:{self.postgres_port}", f"db_{key()}"
        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        self.empty_redis()
        return {"DATABASE_URL": f"{server}/{name}", "REDIS_URL": self.redis_url}


if __name__ == "__main__":
    with Services(durable=False) as services:
        sys.exit(subprocess.run(sys.argv[1:], env={**os.environ, **services.fresh()}).returncode)
