"""fannroute, routed and with each engine forced. Its index is built anew on every run."""

from bench.data.truth import Truth
from bench.measure import Contender
from bench.systems.client import Client, Statement
from bench.systems.database import Database
from bench.systems.system import Options
from bench.tuning import HEADLINE_TARGET

OUR_SCAN = "Custom Scan (FannRoute)"


class Fannroute:
    """The plain query, at each recall target."""

    def __init__(self, database: Database, options: Options):
        self.database, self.options = database, options
        parameters = list(options.index_options)
        if options.engines:
            parameters.append(f"engines = '{','.join(options.engines)}'")
        suffix = f" WITH ({', '.join(parameters)})" if parameters else ""
        definition = f"fannroute (embedding {database.operator_class}, labels){suffix}"
        database.execute("CREATE EXTENSION fannroute")
        self.builds = [database.build(f"fannroute{suffix}", "items_fannroute", definition)]

    def contenders(self, truth: Truth) -> list[Contender]:
        client = Client(self.database, truth.workload)

        def contender(engine: str, target: float) -> Contender:
            routed = engine == "auto"
            settings = {
                **({} if routed else {"fannroute.engine": engine}),
                "fannroute.recall_target": target,
                **self.options.settings,
            }
            return Contender(
                "fannroute" if routed else f"fannroute: {engine}",
                target,
                "",
                Statement(client, client.select(), settings, OUR_SCAN),
                len(truth.workload),
                headline=routed and target == HEADLINE_TARGET,
            )

        engines = ("auto", *self.options.engines)
        return [contender(engine, target) for engine in engines for target in self.options.targets]
