package lab;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.MapReduceBase;
import org.apache.hadoop.mapred.Mapper;
import org.apache.hadoop.mapred.OutputCollector;
import org.apache.hadoop.mapred.Reducer;
import org.apache.hadoop.mapred.Reporter;
import org.apache.hadoop.util.ToolRunner;

/** {@code SELECT address, revenue, rank FROM rankings JOIN visits USING (page) WHERE date >= '2000'}. */
public final class Join extends Query {
  public static void main(String[] args) throws Exception {
    System.exit(ToolRunner.run(new Join(), args));
  }

  @Override
  void plan(JobConf job) {
    job.setMapperClass(Tag.class);
    job.setReducerClass(Pair.class);
  }

  public static final class Tag extends MapReduceBase implements Mapper<LongWritable, Text, Text, Text> {
    @Override
    public void map(LongWritable offset, Text line, OutputCollector<Text, Text> out, Reporter reporter)
        throws IOException {
      String[] columns = line.toString().split(",", 5);
      if (columns.length == 3) {
        out.collect(new Text(columns[0]), new Text("R" + columns[1]));
      } else if (columns[2].compareTo("2000") >= 0) {
        out.collect(new Text(columns[1]), new Text("V" + columns[0] + "," + columns[3]));
      }
    }
  }

  public static final class Pair extends MapReduceBase implements Reducer<Text, Text, Text, Text> {
    @Override
    public void reduce(Text page, Iterator<Text> rows, OutputCollector<Text, Text> out, Reporter reporter)
        throws IOException {
      List<String> ranks = new ArrayList<>();
      List<String> visits = new ArrayList<>();
      while (rows.hasNext()) {
        String row = rows.next().toString();
        (row.startsWith("R") ? ranks : visits).add(row.substring(1));
      }
      for (String rank : ranks) {
        for (String visit : visits) {
          out.collect(new Text(visit), new Text(rank));
        }
      }
    }
  }
}
