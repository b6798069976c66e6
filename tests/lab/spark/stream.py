"""Structured Streaming takes a file in each batch, and keeps each page's first visit: `stream.py FOLDER`."""

import sys

from pyspark.sql import SparkSession

folder = sys.argv[1]
spark = SparkSession.builder.appName("stream").config("spark.sql.shuffle.partitions", 4).getOrCreate()

source = spark.readStream.schema("visitor string, page string, day string, revenue long")
visits = source.option("maxFilesPerTrigger", 1).csv(f"{folder}/in")
sink = visits.dropDuplicates(["page"]).writeStream.option("checkpointLocation", f"{folder}/checkpoint")
query = sink.trigger(availableNow=True).format("parquet").start(f"{folder}/out")
query.awaitTermination()
assert len(query.recentProgress) > 1
spark.stop()
