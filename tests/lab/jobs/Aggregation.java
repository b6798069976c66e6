package lab;

import java.io.IOException;
import java.util.Iterator;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.MapReduceBase;
import org.apache.hadoop.mapred.Mapper;
import org.apache.hadoop.mapred.OutputCollector;
import org.apache.hadoop.mapred.Reducer;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.util.ToolRunner;

/** {@code SELECT address, SUM(revenue) FROM visits GROUP BY address}, with partial sums in the maps. */
public final class Aggregation extends Query {
  public static void main(String[] args) throws Exception {
    System.exit(ToolRunner.run(new Aggregation(), args));
  }

  @Override
  void plan(JobConf job) {
    job.setMapperClass(Project.class);
    job.setCombinerClass(Sum.class);
    job.setReducerClass(Sum.class);
  }

  public static final class Project extends MapReduceBase implements Mapper<LongWritable, Text, Text, Text> {
    @Override
    public void map(LongWritable offset, Text line, OutputCollector<Text, Text> out, Reporter reporter)
        throws IOException {
      String[] columns = line.toString().split(",", 5);
      out.collect(new Text(columns[0]), new Text(columns[3]));
    }
  }

  public static final class Sum extends MapReduceBase implements Reducer<Text, Text, Text, Text> {
    @Override
    public void reduce(Text address, Iterator<Text> revenues, OutputCollector<Text, Text> out, Reporter reporter)
        throws IOException {
      long sum = 0;
      while (revenues.hasNext()) {
        sum += Long.parseLong(revenues.next().toString());
      }
      out.collect(address, new Text(Long.toString(sum)));
    }
  }
}
