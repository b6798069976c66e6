package lab;

import java.io.IOException;
import org.apache.hadoop.conf.Configured;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.FileInputFormat;
import org.apache.hadoop.mapred.FileOutputFormat;
import org.apache.hadoop.mapred.JobClient;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.util.Tool;

/** A job over text, {@code INPUT OUTPUT}, in the API that every Hadoop release has. */
abstract class Query extends Configured implements Tool {
  abstract void plan(JobConf job);

  @Override
  public final int run(String[] args) throws IOException {
    JobConf job = new JobConf(getConf(), getClass());
    job.setJobName(getClass().getSimpleName());
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(Text.class);
    FileInputFormat.setInputPaths(job, args[0]);
    FileOutputFormat.setOutputPath(job, new Path(args[1]));
    plan(job);
    JobClient.runJob(job);
    return 0;
  }
}
