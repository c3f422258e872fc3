"""The variables through which Pulsar's launcher takes JVM flags."""

import re

from pulsar_operator.api.names import Component
from pulsar_operator.pod.common import SCRATCH
from pulsar_operator.render.blueprint import Blueprint
from pulsar_operator.sizing.bookie import BookieSizes
from pulsar_operator.sizing.broker import BrokerSizes

# G1 keeps object pointers compressed and starts sooner than the image's ZGC, which also touches the whole heap first.
_COLLECTOR = ["-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]
_ALWAYS = [
    "-XX:+ExitOnOutOfMemoryError",
    "-Dpulsar.allocator.exit_on_oom=true",
    "-Dio.netty.allocator.maxOrder=9",
    "-Dio.netty.leakDetection.level=disabled",
    "-Dio.netty.recycler.maxCapacityPerThread=4096",
    "-Dlog4j2.disableJmx=true",
    f"-Djava.io.tmpdir={SCRATCH}",
]


def _compiler(component: Component) -> list[str]:
    if component in (Component.ZOOKEEPER, Component.AUTO_RECOVERY):
        # They wait for disks and are off the message path, so the optimising compiler would only cost CPU.
        return ["-XX:TieredStopAtLevel=1"]
    # Otherwise it spends a quarter of the start on code that never runs again. The message path still gets there.
    return [
        "-XX:Tier4InvocationThreshold=100000",
        "-XX:Tier4MinInvocationThreshold=20000",
        "-XX:Tier4CompileThreshold=200000",
        "-XX:Tier4BackEdgeThreshold=800000",
    ]


def launcher_variables(cluster: Blueprint, component: Component) -> dict[str, str]:
    """The launcher fills a bookie's BOOKIE_ variables from these."""
    sizes, theirs = cluster.sizes.of(component), cluster.tier(component).jvm_options
    has_collector = any(re.fullmatch(r"-XX:\+Use(G1|Z|Serial|Parallel|Shenandoah)GC", option) for option in theirs)
    arenas = sizes.io_threads if isinstance(sizes, BookieSizes | BrokerSizes) else 2
    ours = [f"-XX:ActiveProcessorCount={sizes.cores}", f"-Dio.netty.allocator.numDirectArenas={arenas}"]
    return {
        "PULSAR_MEM": f"-Xms{sizes.heap_mib}m -Xmx{sizes.heap_mib}m -XX:MaxDirectMemorySize={sizes.direct_memory_mib}m",
        "PULSAR_GC": " ".join(["-XX:+PerfDisableSharedMem", *([] if has_collector else _COLLECTOR)]),
        # An empty value would bring back the launcher's log file, on a read-only root.
        "PULSAR_GC_LOG": "-Xlog:gc=warning:stdout",
        "PULSAR_EXTRA_OPTS": " ".join([*_ALWAYS, *ours, *_compiler(component), *theirs]),
    }
