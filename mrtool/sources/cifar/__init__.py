"""CIFAR-10 and CIFAR-100, in their binary and Python editions."""

from mrtool.sources.cifar.source import Cifar

__all__ = ["Cifar"]
