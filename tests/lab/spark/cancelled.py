"""Cancels a query a quarter of the way through reading its shuffle, and then runs a smaller: `cancelled.py VISITS`."""

import sys
import threading
import time

from pyspark.sql import SparkSession

READERS = 48
spark = SparkSession.builder.appName("cancelled").getOrCreate()
context = spark.sparkContext


def count_finished_readers() -> int:
    tracker = context.statusTracker()
    stages = [tracker.getStageInfo(stage) for stage in tracker.getActiveStageIds()]
    return sum(stage.numCompletedTasks for stage in stages if stage and stage.numTasks == READERS)


def cancel_midway() -> None:
    while count_finished_readers() < READERS // 4:
        time.sleep(0.1)
    context.cancelAllJobs()


lines = spark.read.text(sys.argv[1])
threading.Thread(target=cancel_midway, daemon=True).start()
try:
    ordered = lines.repartition(READERS, "value").sortWithinPartitions("value")
    ordered.selectExpr("sha2(repeat(value, 8), 512)").write.format("noop").mode("overwrite").save()
except Exception as error:
    if "cancel" not in str(error):
        raise
else:
    sys.exit("the query ended before it was cancelled")

assert lines.selectExpr("split(value, ',')[2] as day").groupBy("day").count().collect()
spark.stop()
