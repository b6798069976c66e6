"""Counts words with the RDD API, and groups them with the DataFrame API, as a PySpark user would."""

import hashlib

from pyspark.sql import SparkSession


def word(number: int) -> tuple[str, int]:
    return hashlib.sha256(str(number % 300_000).encode()).hexdigest(), 1


spark = SparkSession.builder.getOrCreate()
spark.sparkContext.range(400_000, numSlices=8).map(word).reduceByKey(int.__add__, 8).count()
words = spark.range(0, 600_000, 1, 8).selectExpr("sha2(string(id % 400000), 256) as word")
words.groupBy("word").count().write.format("noop").mode("overwrite").save()
spark.stop()
