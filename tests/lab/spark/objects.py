"""Writes a table to the lab's object store, and sums it into another there: `objects.py ROWS`."""

import sys

from pyspark.sql import SparkSession, functions

# With the region and the provider named, the SDK does not look for a cloud's metadata service.
S3A = {
    "endpoint": "http://store:8333",
    "endpoint.region": "us-east-1",
    "path.style.access": "true",
    "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    "access.key": "lab",
    "secret.key": "laboratory",
}

builder = SparkSession.builder.appName("objects").config("spark.sql.shuffle.partitions", 8)
spark = builder.config(map={f"spark.hadoop.fs.s3a.{name}": value for name, value in S3A.items()}).getOrCreate()

spark.range(0, int(sys.argv[1]), 1, 4).selectExpr(
    "pmod(xxhash64(id), 200000) as account", "md5(string(id)) as receipt", "sha2(string(id), 256) as note"
).write.parquet("s3a://lab/events")
events = spark.read.parquet("s3a://lab/events")
events.groupBy("account").agg(functions.count("*"), functions.max("receipt")).write.parquet("s3a://lab/accounts")
spark.stop()
