package icelift.tally;

import java.io.Serializable;
import java.math.BigInteger;

/** What has been seen of one column. The extremes leave NaN out. */
final class Figures implements Serializable {
  long nulls;
  long nans;
  Extreme low;
  Extreme high;
  long upperHalves; // of the sum of integers, which cannot overflow apart
  long lowerHalves;
  BigInteger largeSum; // of decimals that no long holds
  double floatSum;

  void add(Figures other) {
    nulls += other.nulls;
    nans += other.nans;
    low = Extreme.further(-1, low, other.low);
    high = Extreme.further(1, high, other.high);
    addLarge(other.wholeSum());
    floatSum += other.floatSum;
  }

  void addLarge(BigInteger value) {
    largeSum = largeSum == null ? value : largeSum.add(value);
  }

  private BigInteger wholeSum() {
    BigInteger sum = BigInteger.valueOf(upperHalves).shiftLeft(32).add(BigInteger.valueOf(lowerHalves));
    return largeSum == null ? sum : sum.add(largeSum);
  }

  String json() {
    String ends = Extreme.json(low) + ", " + Extreme.json(high);
    return "[" + nulls + ", " + ends + ", " + wholeSum() + ", " + floatSum + "]";
  }
}
