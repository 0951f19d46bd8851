"""A Spark cluster with two executor processes, on loopback."""

import os
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.servers.servers import HOST

# These processes see few rows, so the optimising compiler would only cost CPU time.
_QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=256m"


@contextmanager
def cluster(folder, python):
    """Start the session that dbt and kenpin will find in this process."""
    import pyspark
    from pyspark.sql import SparkSession

    # Executors log into Spark's home, so they get one outside the installed package.
    home = folder / "home"
    home.mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).parent / part)
    environment = {
        "PYSPARK_PYTHON": python,
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "SPARK_LOCAL_IP": HOST,
        "SPARK_SCALA_VERSION": "2.13",
    }
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.driver.bindAddress": HOST,
        "spark.driver.memory": "2g",
        "spark.driver.host": HOST,
        "spark.driver.extraJavaOptions": f"{_QUICK_JVM} -Dderby.system.home={folder}",
        "spark.executor.extraJavaOptions": _QUICK_JVM,
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.local.dir": str(folder),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    with mock.patch.dict(os.environ, environment):
        session = SparkSession.builder.enableHiveSupport().config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        session.stop()
