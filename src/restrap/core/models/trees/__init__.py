"""Exact decision trees and random forests."""
