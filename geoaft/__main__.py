from geoaft.cli import main

main()
