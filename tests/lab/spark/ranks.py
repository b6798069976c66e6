"""Four rounds of PageRank, over the graph of visitors and their pages: `ranks.py VISITS OUTPUT`."""

import sys

from pyspark.sql import SparkSession, functions

visits, output = sys.argv[1:]
spark = SparkSession.builder.appName("ranks").config("spark.sql.shuffle.partitions", 8).getOrCreate()

pairs = spark.read.schema("visitor string, page string").csv(visits)
links = pairs.selectExpr("visitor as source", "page as target").union(pairs.select("page", "visitor"))
degrees = links.groupBy("source").count()
links = links.join(degrees, "source").cache()

ranks = links.select("source").distinct().withColumn("rank", functions.lit(1.0))
for _ in range(4):
    shares = links.join(ranks, "source").selectExpr("target as source", "rank / count as share")
    ranks = shares.groupBy("source").agg(functions.expr("0.15 + 0.85 * sum(share) as rank")).localCheckpoint()
ranks.write.csv(output)
spark.stop()
