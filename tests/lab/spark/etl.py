"""A DataFrame ETL over the tables of tables.py: `etl.py FOLDER`."""

import sys

from pyspark.sql import SparkSession, functions

folder = sys.argv[1]
spark = SparkSession.builder.appName("etl").config("spark.sql.shuffle.partitions", 8).getOrCreate()

orders = spark.read.parquet(f"{folder}/orders").where("status = 'paid'").drop("note", "status")
customers = spark.read.orc(f"{folder}/customers").drop("address")
sales = orders.dropDuplicates(["receipt"]).join(functions.broadcast(customers), "customer_id").cache()

sales.write.partitionBy("region").parquet(f"{folder}/sales")
sales.groupBy("product_id", "region").agg(functions.sum("amount").alias("revenue")).write.orc(f"{folder}/products")
accounts = sales.groupBy("name").agg(functions.sum("amount"), functions.max("day"), functions.max("receipt")).collect()
assert accounts
spark.stop()
