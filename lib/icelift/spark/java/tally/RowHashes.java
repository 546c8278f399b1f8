package icelift.tally;

import java.util.Arrays;
import org.apache.spark.sql.catalyst.expressions.XXH64;

/** The hashes of a batch's rows, built a column at a time. They equal those of `verification/checksum.py`. */
final class RowHashes {
  private static final long SEED = 42;
  private static final int MASK_BITS = 31;

  long[] values = new long[0];
  long[] numbers; // of the column in hand
  boolean[] nulls;
  private final int[][] masks;

  RowHashes(int markers) {
    masks = new int[(markers + MASK_BITS - 1) / MASK_BITS][];
  }

  void start(int rows) {
    if (rows > values.length || nulls == null) {
      values = new long[rows];
      numbers = new long[rows];
      nulls = new boolean[rows];
      for (int word = 0; word < masks.length; word++) {
        masks[word] = new int[rows];
      }
    }
    Arrays.fill(values, 0, rows, SEED);
  }

  void mark(int marker, int row) {
    masks[marker / MASK_BITS][row] |= 1 << (marker % MASK_BITS);
  }

  void addTo(Tally tally, int rows) {
    for (int word = 0; word < masks.length; word++) {
      int[] mask = masks[word];
      for (int row = 0; row < rows; row++) {
        values[row] = XXH64.hashInt(mask[row], values[row]);
        mask[row] = 0;
      }
    }
    tally.rows += rows;
    for (int row = 0; row < rows; row++) {
      tally.high += values[row] >> 32;
      tally.low += (int) values[row];
    }
  }
}
