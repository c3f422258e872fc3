import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.bookkeeper.client.BookKeeper;
import org.apache.bookkeeper.client.BookKeeperAdmin;
import org.apache.bookkeeper.client.api.LedgerMetadata;
import org.apache.bookkeeper.conf.ClientConfiguration;
import org.apache.bookkeeper.net.BookieId;

/**
 * Moves every ledger off a running bookie, one ledger at a time, until it is stopped. Each part is copied before the
 * metadata changes. BookKeeper's own `shell recover` starts up to 10,000 ledgers at once, which no memory limit bounds.
 */
public class Copier {
    static final int MOST_ENTRIES_IN_FLIGHT = 500;
    /** How much larger than its average a ledger's entries may get. A crash leads to a run that assumes the worst. */
    static final int UNEVENNESS = 16;

    public static void main(String[] arguments) {
        try {
            ClientConfiguration conf = new ClientConfiguration();
            conf.loadConf(new File(arguments[0]).toURI().toURL());
            new Copier(conf, BookieId.parse(arguments[1]), arguments[2].equals("quick")).run();
        } catch (Throwable error) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    final ClientConfiguration conf;
    final BookieId bookie;
    final boolean quick;
    final int largestEntriesInFlight;
    final BookKeeper client;
    final BookKeeperAdmin admin;

    Copier(ClientConfiguration conf, BookieId bookie, boolean quick) throws Exception {
        this.conf = conf;
        this.bookie = bookie;
        this.quick = quick;
        largestEntriesInFlight = (int) conf.getRereplicationEntryBatchSize();
        // Pulsar 4.0.7 can deadlock on its first read of the racks.
        client = within(90, () -> new BookKeeper(conf));
        admin = new BookKeeperAdmin(client, conf);
    }

    static <T> T within(int seconds, Callable<T> work) throws Exception {
        FutureTask<T> task = new FutureTask<>(work);
        new Thread(task).start();
        return task.get(seconds, TimeUnit.SECONDS);
    }

    void run() throws Exception {
        while (true) {
            long began = System.currentTimeMillis();
            List<Long> ledgers = new ArrayList<>();
            admin.listLedgers().forEach(ledgers::add);
            long copying = 0;
            for (long ledger : ledgers) {
                copying += move(ledger);
            }
            Thread.sleep(1000 + System.currentTimeMillis() - began - copying);
        }
    }

    /** Returns the milliseconds that a move took. A ledger that fails is tried again in the next round. */
    long move(long ledger) throws TimeoutException {
        try {
            LedgerMetadata metadata = client.getLedgerMetadata(ledger).get(60, TimeUnit.SECONDS);
            if (metadata.getAllEnsembles().values().stream().noneMatch(ensemble -> ensemble.contains(bookie))) {
                return 0;
            }
            long began = System.currentTimeMillis();
            conf.setRereplicationEntryBatchSize(entriesInFlight(metadata));
            within(6 * 3600, () -> {
                admin.recoverBookieData(ledger, Set.of(bookie), false, false);
                return null;
            });
            return System.currentTimeMillis() - began;
        } catch (TimeoutException stuck) {
            throw stuck;
        } catch (Exception error) {
            System.out.println("pulsar-operator: ledger " + ledger + " was not moved: " + error);
            return 0;
        }
    }

    long entriesInFlight(LedgerMetadata metadata) {
        if (!quick || !metadata.isClosed() || metadata.getLastEntryId() < 0) {
            return largestEntriesInFlight;
        }
        long budget = (long) largestEntriesInFlight * conf.getNettyMaxFrameSizeBytes();
        long average = 1 + metadata.getLength() / (metadata.getLastEntryId() + 1);
        return Math.max(largestEntriesInFlight, Math.min(budget / average / UNEVENNESS, MOST_ENTRIES_IN_FLIGHT));
    }
}
