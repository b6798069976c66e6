package lab;

import java.io.BufferedWriter;
import java.io.IOException;
import java.io.OutputStreamWriter;
import java.io.Writer;
import java.nio.charset.StandardCharsets;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Writes seeded, synthetic text to HDFS: {@code [--seed=N] (words|rankings|visits BYTES REPLICAS PATH)...}.
 * With a seed, each file has other lines.
 */
public final class Generate {
  private static final int WORDS = 1_000_000;
  private static final int PAGES = 1_000_000;
  private static final int VISITORS = 2_000_000;
  private static final String SEED = "--seed=";

  private final Random random;
  private int page;

  private Generate(long seed) {
    random = new Random(seed);
  }

  public static void main(String[] args) throws IOException {
    FileSystem files = FileSystem.get(new Configuration());
    boolean hasSeed = args[0].startsWith(SEED);
    for (int at = hasSeed ? 1 : 0; at < args.length; at += 4) {
      Generate lines = new Generate(hasSeed ? 1000 * Long.parseLong(args[0].substring(SEED.length())) + at : 1);
      short replicas = Short.parseShort(args[at + 2]);
      try (Writer out = new BufferedWriter(
          new OutputStreamWriter(files.create(new Path(args[at + 3]), replicas), StandardCharsets.UTF_8))) {
        long left = Long.parseLong(args[at + 1]);
        while (left > 0) {
          String line = lines.next(args[at]) + "\n";
          out.write(line);
          left -= line.length();
        }
      }
    }
  }

  private String next(String table) {
    switch (table) {
      case "words":
        return sentence();
      case "rankings":
        return url(page++) + "," + random.nextInt(1000) + "," + random.nextInt(100);
      case "visits":
        return visit();
      default:
        throw new IllegalArgumentException("no table " + table);
    }
  }

  /** Word frequencies fall off as Zipf's law has them. */
  private String sentence() {
    StringBuilder line = new StringBuilder();
    while (line.length() < 100) {
      long rank = (long) Math.pow(WORDS, random.nextDouble());
      line.append(Long.toString(rank * 2_654_435_761L, 36)).append(' ');
    }
    return line.toString();
  }

  /** The columns of HiBench's uservisits: address, page, date, revenue, and five that no query reads. */
  private String visit() {
    int visitor = random.nextInt(VISITORS) * 40_503;
    String address =
        (visitor >>> 24) + "." + (visitor >> 16 & 255) + "." + (visitor >> 8 & 255) + "." + (visitor & 255);
    String date = (1990 + random.nextInt(20)) + "-0" + (1 + random.nextInt(9)) + "-" + (10 + random.nextInt(19));
    return address + "," + url(random.nextInt(PAGES)) + "," + date + "," + random.nextInt(100_000)
        + ",Mozilla/5.0 (X11; Linux x86_64),NOR,NOR-NB," + Integer.toString(random.nextInt(WORDS), 36)
        + "," + random.nextInt(10);
  }

  private static String url(int number) {
    return "http://example.org/pages/" + Long.toString(number * 2_654_435_761L, 36) + "/index.html";
  }
}
