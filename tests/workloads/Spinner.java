/** Spins in spinLeaf, called by spinCaller, for about a second of CPU time. */
public class Spinner {
    static double spinLeaf(int count) {
        double sum = 0;
        for (int i = 0; i < count; i++) {
            sum += Math.sqrt(i);
        }
        return sum;
    }

    static double spinCaller() {
        double sum = 0;
        for (int round = 0; round < 700; round++) {
            sum += spinLeaf(1_000_000);
        }
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        spinCaller();
        if (System.getenv("WORKLOAD_PAUSES") != null) {
            System.out.println("paused");
            System.in.read();
        }
    }
}
