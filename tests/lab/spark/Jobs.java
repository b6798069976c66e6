package lab;

import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.expr;
import static org.apache.spark.sql.functions.max;

import java.util.concurrent.CompletableFuture;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/** The lab's Spark jobs. Each argument names one, and they run in turn in one application. */
public final class Jobs {
  private static final int MAPS = 8;
  private final SparkSession spark = SparkSession.builder().getOrCreate();

  private Jobs() {
  }

  public static void main(String[] names) {
    Jobs jobs = new Jobs();
    for (String name : names) {
      jobs.run(name);
    }
    jobs.spark.stop();
  }

  private void run(String name) {
    switch (name) {
      case "sort" -> pairs(1_000_000).sortByKey(true, 16).count();
      case "join" -> join(1_000_000);
      case "skew" -> skew();
      case "reuse" -> reuse();
      case "wide" -> drain(rows(200_000, "id").repartition(256, col("key")));
      case "broadcast" -> broadcast();
      case "concurrent" -> concurrent();
      case "files" -> files();
      case "faults" -> faults();
      default -> throw new IllegalArgumentException("there is no job named " + name);
    }
  }

  /** Rows of about 70 bytes that do not compress. */
  private Dataset<Row> rows(long count, String key) {
    return spark.range(0, count, 1, MAPS).selectExpr(key + " as key", "sha2(string(id), 256) as text");
  }

  private JavaPairRDD<Long, String> pairs(long count) {
    return rows(count, "xxhash64(id)").javaRDD().mapToPair(row -> new Tuple2<>(row.getLong(0), row.getString(1)));
  }

  private static void drain(Dataset<Row> rows) {
    rows.write().format("noop").mode("overwrite").save();
  }

  private void join(long count) {
    Dataset<Row> left = rows(count, "id div 2");
    Dataset<Row> right = rows(count / 2, "id").withColumnRenamed("text", "other");
    drain(left.join(right.hint("merge"), "key").groupBy(expr("key % 50000")).agg(max("text"), max("other")));
  }

  /** Half of the rows have one key. Spark's limits for a skewed partition are scaled down with the data. */
  private void skew() {
    spark.conf().set("spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes", "8m");
    spark.conf().set("spark.sql.adaptive.advisoryPartitionSizeInBytes", "8m");
    drain(rows(1_000_000, "if(id % 2 = 0, 7, id div 2)").join(rows(500_000, "id").hint("merge"), "key"));
    spark.conf().unset("spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes");
    spark.conf().unset("spark.sql.adaptive.advisoryPartitionSizeInBytes");
  }

  /** One shuffle, from the writer that combines, is read by two jobs. */
  private void reuse() {
    JavaPairRDD<Long, String> reduced = pairs(100_000).reduceByKey(String::concat, 6);
    reduced.count();
    reduced.values().count();
  }

  /** One side turns out small, so the join becomes a broadcast and the other side is read map by map. */
  private void broadcast() {
    Dataset<Row> few = rows(600_000, "id div 3").where("text < '04'");
    drain(rows(600_000, "id div 2").join(few.withColumnRenamed("text", "other"), "key"));
  }

  private void concurrent() {
    CompletableFuture<Void> other = CompletableFuture.runAsync(() -> join(150_000));
    join(250_000);
    other.join();
  }

  private void files() {
    rows(200_000, "id").write().option("dfs.replication", "1").csv("/spark/rows");
    spark.read().schema("key long, text string").csv("/spark/rows").repartition(4).write().csv("/spark/copy");
  }

  /** A reducer ends its executor, whose map outputs are then made again. */
  private void faults() {
    pairs(200_000).groupByKey(8).foreachPartition(groups -> {
      TaskContext task = TaskContext.get();
      if (task.partitionId() == 2 && task.attemptNumber() == 0 && task.stageAttemptNumber() == 0) {
        Runtime.getRuntime().halt(1);
      }
    });
  }
}
