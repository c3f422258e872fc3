"""A seeded model of brokers under load, run by the operator's own autoscaler."""

from lab.simulator.control import simulate
from lab.simulator.outcome import Moment, Outcome
from lab.simulator.scenario import Scenario, topic_names, two_peaks
from lab.simulator.surge import Prediction, predict_surge

__all__ = ["Moment", "Outcome", "Prediction", "Scenario", "predict_surge", "simulate", "topic_names", "two_peaks"]
