"""Header aliases of the native columns, by priority, in the form that `normalize_header` gives."""

from recsys.core import columns as c

DATE, TIME = "date", "time"  # a timestamp in two columns
TIME_COLUMNS = [c.TIMESTAMP, DATE, TIME]  # the columns that can give an event's time, by priority
LINE_TOTAL = "line_total"  # an alternative to a unit price

_CUSTOMER = """customerid userid clientid householdid memberid buyerid shopperid customerno
    customernumber custid accountid customeruserid customer user client visitorid kundennummer
    kundennr kundenid kdnr kunde idclient numeroclient nclient codeclient refclient idcliente
    codigocliente numerodecliente iddecliente iddelcliente cliente"""
# A bare "customer" or "client" beside the id may be a name or a browser.
_AMBIGUOUS_CUSTOMER_HEADERS = "customer user client kunde cliente"
CUSTOMER_ID_HEADERS = " ".join(
    name for name in _CUSTOMER.split() if name not in _AMBIGUOUS_CUSTOMER_HEADERS.split()
)
EMAIL_HEADERS = """email customeremail buyeremail billingemail emailbilling emailaddress
    emailadresse adresseemail courriel correo correoelectronico"""
_LOYALTY_CARD = """loyaltycard loyaltycardid loyaltycardno loyaltycardnumber loyaltyid loyaltyno
    loyaltynumber membercard membernumber membershipnumber customercard kundenkarte
    kundenkartennummer cartefidelite cartedefidelite tarjetadefidelidad"""
_GENERIC_CARD = "card cardid cardno cardnumber"  # in a log, it is more likely a payment card
PRODUCT_ID_HEADERS = """productid itemid sku stockcode articleid productcode itemcode productsku
    itemno variantid movieid asin product item article listingid variantsku productcodesku
    artikelnummer artikelnr artnr artikelid produktid produktnummer articlenumber productnumber
    idproduit referenceproduit refproduit codeproduit codearticle referencearticle ugs idproducto
    iddeproducto iddelproducto codigoproducto codigodeproducto codigodelproducto codigoarticulo
    artikel produkt produit producto articulo"""
# In a log, a bare "name" or "title" may be a customer's or a page's. These are unambiguous.
PRODUCT_NAME_HEADERS = """productname itemname producttitle artikelname artikelbezeichnung
    produktname nomduproduit nomproduit nombredelproducto nombreproducto"""
# Fallbacks for a row whose product id is empty. "item" and "item id" may be line numbers.
FALLBACK_ID_HEADERS = (
    f"productid sku productcode productsku variantid listingid asin {PRODUCT_NAME_HEADERS}"
)
# These may be a line's total, or its order's.
AMBIGUOUS_TOTAL_HEADERS = """totalprice netsales extendedprice salesvalue gesamtpreis prixtotal
    preciototal total amount subtotal sales revenue betrag summe montant importe"""
_DESCRIPTION = "title description productdescription bezeichnung designation libelle descripcion"
_REFERENCE = "reference referencia"  # in a log, it may be the order's
_PRICE = """price unitprice itemprice productprice priceeach priceperunit itemcost einzelpreis
    stuckpreis preis prixunitaire prixunitairettc prixunitaireht prix preciounitario
    preciodelproducto precio"""
_QUANTITY = "quantity qty menge anzahl quantite qte cantidad cantidaddelproducto unidades"
_STOCK = """stock instock stockquantity stocklevel inventory quantityinstock available stockqty
    inventoryquantity qtyavailable quantityavailable availablequantity unitsinstock quantityonhand
    qtyonhand onhand currentstock bestand lagerbestand quantiteenstock existencias inventario"""
_STORE = "store storeid filiale magasin tienda"

HEADER_ALIASES: dict[c.TableName, dict[str, str]] = {
    "events": {
        c.TIMESTAMP: """timestamp eventtime eventtimestamp datetime invoicedate orderdate createdat
            transactiontimestamp transactiondate purchasedate ordertime eventdate tdat ts saledate
            orderpurchasetimestamp ordertimestamp orderdatetime orderedat purchasedat datecreated
            bestelldatum auftragsdatum rechnungsdatum zeitstempel datedecommande datecommande
            datedelacommande datedachat fechadepedido fechadelpedido fechapedido fechadecompra""",
        DATE: "date day datum fecha",
        TIME: "time uhrzeit heure hora",
        c.CUSTOMER_ID: f"{_CUSTOMER} {EMAIL_HEADERS} buyer",
        c.CONTACT_EMAIL: f"contactemail {EMAIL_HEADERS} mail",
        c.LOYALTY_CARD: _LOYALTY_CARD,
        # A bare "consent" in a log is more likely about cookies.
        c.ACCEPTS_MARKETING: """acceptsmarketing buyeracceptsmarketing acceptsemailmarketing
            marketingconsent emailconsent emailmarketingconsent marketingoptin emailoptin
            newsletteroptin newsletterconsent newslettersubscribed newslettersubscription""",
        c.UNSUBSCRIBED: "unsubscribed optedout marketingoptout emailoptout donotemail",
        c.PRODUCT_ID: f"{PRODUCT_ID_HEADERS} {PRODUCT_NAME_HEADERS} {_REFERENCE}",
        c.EVENT: """event eventtype eventname action behavior behaviour behaviortype interaction
            eventkind ereignis evenement evento""",
        c.QUANTITY: f"{_QUANTITY} units qtyordered quantityordered quantityrefund",
        c.PRICE: _PRICE,
        LINE_TOTAL: f"""linetotal lineamount linevalue lineprice itemtotal rowtotal
            {AMBIGUOUS_TOTAL_HEADERS}""",
        c.CURRENCY: "currency currencycode ordercurrency ordercurrencycode wahrung devise moneda",
        c.ORDER_ID: """orderid invoiceno invoice invoiceid invoicenumber ordernumber orderno
            transactionid basketid ticketnumber ticketno ticket receiptid receiptnumber receiptno
            order incrementid bestellnummer bestellnr
            auftragsnummer rechnungsnummer numerodecommande numerocommande ndecommande ncommande
            idcommande referencecommande commande numerodepedido numeropedido ndepedido npedido
            idpedido idventa numerodeorden pedido""",
        c.ROW_ID: """rowid lineid lineitemid orderlineid orderitemid orderdetailid transactionlineid
            eventid messageid id""",
        c.RATING: "rating stars",
        c.DISCOUNT: "discount discountcode coupon couponcode promocode rabatt remise descuento",
        c.LINE_DISCOUNT: "linediscount lineitemdiscount itemdiscount discountamount",
        c.ORDER_DISCOUNT: "orderdiscount orderdiscountamount",
        c.ORDER_SUBTOTAL: "discountedsubtotal",
        c.REFUNDED_QUANTITY: "refundedquantity quantityrefunded qtyrefunded",
        c.SECTION: "section",
        c.TRACE_ID: "traceid rec",
        c.LIST_NAME: "listname list itemlistname listid itemlistid",
        c.RANK: "rank position listposition itemlistindex",
        c.VISITOR_ID: "visitorid anonymousid deviceid cookieid usersession sessionid",
        c.STATUS: """status orderstatus financialstatus bestellstatus auftragsstatus statut etat
            statutdelacommande estado estadodelpedido estadodelaorden""",
        c.PAYMENT_STATUS: "paymentstatus financialstatus zahlungsstatus estadodelpago",
        c.CANCELLED_AT: "cancelledat canceledat refundedat",
        c.NAME: f"{PRODUCT_NAME_HEADERS} {_DESCRIPTION} name",
    },
    "products": {
        c.PRODUCT_ID: f"{PRODUCT_ID_HEADERS} id {_REFERENCE}",
        c.NAME: f"name {PRODUCT_NAME_HEADERS} prodname titel nom nombre {_DESCRIPTION}",
        c.CATEGORY: """category productcategory categoryname categorycode categoryid producttype
            categoryl1 kategorie warengruppe categorie categoria""",
        c.PRICE: f"{_PRICE} regularprice listprice retailprice sellingprice",
        c.STOCK: _STOCK,
        c.PARENT_ID: "parentid parent parentsku itemgroupid",
        c.STATUS: "status productstatus poststatus statut estado",
    },
    "customers": {
        c.CUSTOMER_ID: f"{_CUSTOMER} id {EMAIL_HEADERS}",
        c.STORE: f"{_STORE} homestore",
        c.CONSENT: "consent",
    },
    "stock": {
        c.PRODUCT_ID: f"{PRODUCT_ID_HEADERS} id {_REFERENCE}",
        c.STOCK: f"{_STOCK.replace(' onhand', '')} {_QUANTITY} onhand availability",
        c.STORE: f"{_STORE} location warehouse lager",
    },
}

# The columns, besides the id, by which another table may refer to a row.
ALTERNATE_KEY_HEADERS = {
    c.PRODUCT_ID: f"""{PRODUCT_ID_HEADERS} id {_REFERENCE} entityid ean ean13 gtin barcode
        variantbarcode upc isbn slug urlkey handle urlhandle {c.NAME} parentid""".split(),
    c.CUSTOMER_ID: f"{_CUSTOMER} id {EMAIL_HEADERS} {_LOYALTY_CARD} {_GENERIC_CARD}".split(),
}
