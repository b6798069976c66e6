"""Makes the input of etl.py: `tables.py FOLDER ORDERS SEED`."""

import sys

from pyspark.sql import SparkSession

folder, orders, seed = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
customers = orders // 10
spark = SparkSession.builder.appName("tables").getOrCreate()


def draw(salt: int, bound: int) -> str:
    """Gives SQL for a seeded number below the bound."""
    return f"pmod(xxhash64(id, {seed}, {salt}), {bound})"


spark.range(0, orders, 1, 6).selectExpr(
    "id as order_id",
    f"{draw(1, customers)} as customer_id",
    f"{draw(2, 20_000)} as product_id",
    f"date_add(date'2024-01-01', int({draw(3, 365)})) as day",
    f"{draw(4, 100_000)} / 100 as amount",
    f"if({draw(5, 10)} = 0, 'void', 'paid') as status",
    f"md5(concat(id, '/', {seed})) as receipt",
    f"sha2(concat(id, ':', {seed}), 256) as note",
).write.parquet(f"{folder}/orders")

spark.range(0, customers, 1, 2).selectExpr(
    "id as customer_id",
    f"md5(concat(id, '-', {seed})) as name",
    f"element_at(array('north', 'north', 'south', 'east', 'west'), int({draw(6, 5)}) + 1) as region",
    f"sha2(concat(id, '@', {seed}), 256) as address",
).write.orc(f"{folder}/customers")
spark.stop()
